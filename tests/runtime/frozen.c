/* Frozen graphs as values: reading, sending, keys, rejected stores and publication. */
#include "tests/isolate/scenario.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

CAY_RECORD(node, CAY_REF(node, left), CAY_REF(node, right), CAY_REF(void, value),
           CAY_FIELD(int, id));

static node *node_new(int id, void *value) {
    node *created = cay_new(node);
    created->id = id;
    cay_set(created, value, value);
    return created;
}

static void *freeze(const void *value) {
    void *frozen = NULL;
    OK(cay_freeze(value, &frozen));
    return frozen;
}

static cay_map *build_index(int count) {
    cay_map *index = cay_map_new();
    for (int i = 0; i < count; i++) {
        cay_string *key = cay_string_format("key %d", i);
        cay_map_set(index, key, node_new(i, key));
    }
    return index;
}

static void check_index(const cay_map *index, int count) {
    CHECK(cay_is_frozen(index) && cay_length(index) == (size_t)count);
    for (int i = 0; i < count; i++) {
        cay_string *key = cay_string_format("key %d", i);
        const node *entry = cay_map_get(index, key);
        if (!CHECK(entry && entry->id == i && !cay_string_compare(entry->value, key))) return;
    }
}

SCENARIO(immediates_and_frozen_values_freeze_to_themselves, "") {
    CHECK(!freeze(NULL) && freeze(cay_from_int(7)) == cay_from_int(7));
    cay_string *text = cay_string_new("text"), *frozen = freeze(text);
    CHECK(!cay_is_frozen(text) && cay_is_frozen(frozen) && freeze(frozen) == frozen);
    CHECK(cay_length(freeze(cay_array_new(0))) == 0);
    static int64_t unmanaged[2];
    void *result = text;
    CHECK(cay_freeze(&unmanaged[1], &result) == CAY_INVALID && !result);
    CHECK(cay_freeze(text, NULL) == CAY_INVALID);
}

/* Each node's edges are compared by id, and each id must have exactly one copy. */
static void check_copy(const cay_array *original, const cay_array *frozen) {
    for (size_t i = 0; i < cay_length(original); i++) {
        const node *source = cay_array_get(original, i), *copy = cay_array_get(frozen, i);
        if (!CHECK(copy != source && cay_is_frozen(copy) && copy->id == (int)i)) return;
        CHECK(copy->left == cay_array_get(frozen, source->left->id));
        CHECK(copy->right == cay_array_get(frozen, source->right->id));
        CHECK(!cay_string_compare(copy->value, source->value));
    }
}

SCENARIO(random_graphs_keep_their_sharing_and_cycles, "") {
    unsigned seed = 1;
    for (size_t count = 1; count < 20000; count = count * 3 + 1) {
        cay_array *nodes = cay_array_new(count);
        for (size_t i = 0; i < count; i++)
            cay_array_set(nodes, i,
                          node_new((int)i, cay_string_format(
                                               "%*zu", i % 997 ? rand_r(&seed) % 40 : 40000, i)));
        for (size_t i = 0; i < count; i++) {
            node *each = cay_array_get(nodes, i);
            cay_set(each, left, (node *)cay_array_get(nodes, rand_r(&seed) % count));
            cay_set(each, right, (node *)cay_array_get(nodes, rand_r(&seed) % count));
        }
        cay_array *frozen = freeze(nodes);
        check_copy(nodes, frozen);
        check_copy(frozen, ((node *)freeze(node_new(0, frozen)))->value);
    }
}

static void read_index(void *message) {
    const node *envelope = message;
    check_index(envelope->value, envelope->id);
    cay_exit(envelope->value);
}

static void *return_message(void *message) { return message; }

SCENARIO(a_small_isolate_reads_a_large_graph_in_place, "") {
    cay_map *index = freeze(build_index(30000));
    void *result;
    cay_isolate_options options = {.heap.limit_bytes = 8 * CAY_BLOCK_BYTES};
    OK(cay_join(spawn_isolate_with(read_index, node_new(30000, index), options), TIMEOUT, &result));
    CHECK(result == index);
    CHECK(!cay_offload_wait(return_message, index, TIMEOUT, &result) && result == index);
    cay_array *large = cay_array_new(50000);
    for (size_t i = 0; i < cay_length(large); i += 7) cay_array_set(large, i, index);
    OK(cay_offload_wait(return_message, large, TIMEOUT, &result));
    for (size_t i = 0; i < cay_length(large); i++)
        CHECK(cay_array_get(result, i) == (i % 7 ? NULL : index));
}

static void check_every_key_is_found(const cay_map *map, size_t expected_count) {
    size_t count = 0;
    void *key, *value;
    for (uint64_t position = 0; cay_map_next(map, &position, &key, &value); count++)
        CHECK(cay_map_get(map, key) == value && ((node *)key)->id == cay_to_int(value));
    CHECK(count == expected_count);
}

SCENARIO(identity_keys_survive_freezing_sending_and_cloning, "") {
    cay_map *map = cay_map_new();
    node *frozen_key = NULL;
    for (int i = 0; i < 600; i++)
        cay_map_set(map, i % 2 ? frozen_key = freeze(node_new(i, NULL)) : node_new(i, NULL),
                    cay_from_int(i));
    for (int round = 0; round < 3; round++) {
        OK(cay_send(cay_self(), map));
        map = receive_message(cay_self());
        CHECK(cay_map_get(map, frozen_key) == cay_from_int(599));
        check_every_key_is_found(map, 600);
        cay_map *frozen = freeze(map);
        check_every_key_is_found(frozen, 600);
        check_every_key_is_found(map, 600);
        cay_map *clone = cay_clone(frozen);
        cay_map_set(clone, node_new(600, NULL), cay_from_int(600));
        OK(cay_send(cay_self(), clone));
        clone = receive_message(cay_self());
        check_every_key_is_found(clone, 601);
        check_every_key_is_found(freeze(clone), 601);
    }
}

SCENARIO(copies_of_one_key_do_not_collide, "") {
    node *key = node_new(0, NULL);
    cay_identity_hash(key);
    cay_map *map = cay_map_new();
    for (int i = 0; i < 1000; i++) cay_map_set(map, freeze(key), cay_from_int(0));
    check_every_key_is_found(map, 1000);
}

static void set_field(void *record) { cay_set((node *)record, left, NULL); }
static void set_element(void *array) { cay_array_set(array, 0, NULL); }
static void copy_elements(void *array) { cay_array_copy(array, 0, cay_array_new(1), 0, 1); }
static int compare_equal(void *, void *, void *) { return 0; }
static void sort_elements(void *array) { cay_array_sort(array, compare_equal, NULL); }
static void push_element(void *list) { cay_list_push(list, NULL); }
static void pop_element(void *list) { cay_list_pop(list); }
static void set_list_element(void *list) { cay_list_set(list, 0, NULL); }
static void clear_list(void *list) { cay_list_clear(list); }
static void add_entry(void *map) { cay_map_set(map, cay_from_int(1), NULL); }
static void remove_entry(void *map) { cay_map_remove(map, cay_string_new("key 0")); }
static void clear_map(void *map) { cay_map_clear(map); }
static void dispose_buffer(void *buffer) { cay_dispose(buffer); }
static void clear_buffer(void *buffer) { cay_buffer_clear(buffer); }

static void check_mutation(cay_callback *mutate, const void *value) {
    void *frozen = freeze(value), *clone = cay_clone(frozen);
    CHECK(cay_try(mutate, frozen) == CAY_FROZEN);
    CHECK(!cay_is_frozen(clone));
    OK(cay_try(mutate, clone));
}

SCENARIO(every_mutation_fails_and_a_clone_accepts_it, "") {
    cay_list *list = cay_list_new();
    for (int i = 0; i < 3000; i++) cay_list_push(list, node_new(i, NULL));
    check_mutation(set_field, node_new(0, NULL));
    check_mutation(set_element, cay_list_to_array(list));
    check_mutation(copy_elements, cay_list_to_array(freeze(list)));
    check_mutation(sort_elements, cay_list_to_array(list));
    cay_callback *list_mutations[] = {push_element, pop_element, set_list_element, clear_list};
    for (size_t i = 0; i < 4; i++) check_mutation(list_mutations[i], list);
    cay_callback *map_mutations[] = {add_entry, remove_entry, clear_map};
    for (size_t i = 0; i < 6; i++)
        check_mutation(map_mutations[i % 3], build_index(i < 3 ? 2 : 1000));
    check_mutation(dispose_buffer, cay_buffer_new(8));
    check_mutation(clear_buffer, cay_buffer_new(8));
    cay_buffer_freeze(freeze(cay_buffer_new(8)));
}

/* A heap in which everything survives pretenures, and then skips the write barrier. */
SCENARIO(a_store_fails_while_the_heap_is_pretenuring, "") {
    node *frozen = freeze(node_new(0, NULL)), *chain = NULL;
    int old_count = 0;
    for (int i = 0; i < 2000000 && old_count < 3000; i++) {
        chain = node_new(i, chain);
        if (i % 16 || cay_generation_of(chain) != CAY_OLD) continue;
        old_count++;
        if (!CHECK(cay_try(set_field, frozen) == CAY_FROZEN)) break;
    }
    CHECK(old_count);
}

static void write_plain_field(void *) {
    *(volatile int *)&((node *)freeze(node_new(0, NULL)))->id = 1;
}

static void a_plain_field_write_faults(void **) {
    if (__has_feature(address_sanitizer)) skip(); /* it handles SIGSEGV itself */
    pid_t child = fork();
    if (!child) {
        signal(SIGSEGV, _exit);
        _exit(cay_run(write_plain_field, NULL, NULL) ? 1 : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == SIGSEGV);
}

static void check_rejected(void *value, const char *expected_detail) {
    cay_list *list = cay_list_new();
    for (int i = 0; i < 2000; i++) cay_list_push(list, i == 1500 ? node_new(0, value) : NULL);
    void *frozen = list;
    CHECK(cay_freeze(node_new(0, list), &frozen) == CAY_UNSENDABLE && !frozen);
    DETAIL_HAS("cay_freeze: node.value[1500].value ");
    DETAIL_HAS(expected_detail);
}

SCENARIO(what_cannot_be_frozen_is_rejected_with_its_path, "") {
    check_rejected(cay_weak_new(NULL), "is a weak reference");
    check_rejected(cay_weak_map_new(), "is a weak map");
    check_rejected(cay_resource_new(NULL, NULL, NULL), "is a resource");
    cay_buffer *buffer = cay_buffer_new(1);
    cay_dispose(buffer);
    check_rejected(buffer, "has been disposed");
}

SCENARIO(a_mutable_buffer_is_copied_and_a_frozen_one_is_shared, "") {
    cay_buffer *buffer = cay_buffer_new(100);
    cay_data(buffer)[99] = 1;
    cay_buffer *copy = freeze(buffer);
    cay_data(buffer)[99] = 2;
    CHECK(cay_buffer_is_frozen(copy) && cay_length(copy) == 100 && cay_data(copy)[99] == 1);
    cay_buffer_freeze(buffer);
    CHECK(cay_data(freeze(buffer)) == cay_data(buffer));
}

SCENARIO(names_are_bound_replaced_and_removed, "") {
    void *value;
    CHECK(cay_publish("mutable", cay_map_new()) == CAY_INVALID &&
          cay_publish(NULL, NULL) == CAY_INVALID);
    CHECK(cay_get_published(NULL, &value) == CAY_INVALID &&
          cay_get_published("a", NULL) == CAY_INVALID);
    OK(cay_publish("absent", NULL));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 300; i++) {
            char name[32];
            snprintf(name, sizeof name, "name %d", i);
            bool was_bound = round && (i + round - 1) % 3;
            CHECK(cay_get_published(name, &value) == (was_bound ? CAY_OK : CAY_NOT_FOUND));
            CHECK(was_bound ? ((node *)value)->id == i + round - 1 : !value);
            OK(cay_publish(name, (i + round) % 3 ? freeze(node_new(i + round, NULL)) : NULL));
        }
    }
    CHECK(!cay_publish("integer", cay_from_int(5)) && !cay_get_published("integer", &value) &&
          cay_to_int(value) == 5);
}

enum { VERSION_COUNT = 300 };

static void read_versions(void *) {
    for (int latest = 0; latest < VERSION_COUNT;) {
        void *value;
        if (!OK(cay_get_published("versioned", &value))) return;
        const node *version = value;
        const cay_bytes *bytes = version->value;
        if (!CHECK(version->id >= latest &&
                   cay_data(bytes)[cay_length(bytes) - 1] == (uint8_t)version->id))
            return;
        if (version->id == latest) usleep(1);
        latest = version->id;
    }
}

SCENARIO(readers_see_whole_versions_in_order, "") {
    cay_port readers[3];
    for (int version = 0; version <= VERSION_COUNT; version++) {
        cay_bytes *bytes = cay_bytes_new(version % 10 ? 100 : 1 << 20);
        cay_data(bytes)[cay_length(bytes) - 1] = (uint8_t)version;
        OK(cay_publish("versioned", freeze(node_new(version, bytes))));
        for (int i = 0; !version && i < 3; i++) readers[i] = spawn_isolate(read_versions, NULL);
    }
    for (int i = 0; i < 3; i++) OK(cay_join(readers[i], TIMEOUT, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(immediates_and_frozen_values_freeze_to_themselves),
        cmocka_unit_test(random_graphs_keep_their_sharing_and_cycles),
        cmocka_unit_test(a_small_isolate_reads_a_large_graph_in_place),
        cmocka_unit_test(identity_keys_survive_freezing_sending_and_cloning),
        cmocka_unit_test(copies_of_one_key_do_not_collide),
        cmocka_unit_test(every_mutation_fails_and_a_clone_accepts_it),
        cmocka_unit_test(a_store_fails_while_the_heap_is_pretenuring),
        cmocka_unit_test(a_plain_field_write_faults),
        cmocka_unit_test(what_cannot_be_frozen_is_rejected_with_its_path),
        cmocka_unit_test(a_mutable_buffer_is_copied_and_a_frozen_one_is_shared),
        cmocka_unit_test(names_are_bound_replaced_and_removed),
        cmocka_unit_test(readers_see_whole_versions_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
