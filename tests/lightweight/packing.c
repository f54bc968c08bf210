/* Everything that a lightweight isolate holds survives packing, and garbage does not. */
#include "support.h"

CAY_RECORD(node, CAY_REF(node, next), CAY_REF(void, value), CAY_FIELD(int, number));

static void call_while_packed(cay_port isolate, int call_count) {
    for (int i = 0; i < call_count; i++) {
        wait_until_parked_as(isolate, CAY_PACKED);
        CHECK(call_isolate(isolate, cay_from_int(i)) == cay_from_int(i));
    }
}

static int get_round(void *request) { return (int)cay_to_int(((cay_request *)request)->body); }

static void echo_round(void *request) { send_reply(request, ((cay_request *)request)->body); }

/* Roots. */

static cay_slot local_slot;

static void check_interior_context(void *context) {
    CHECK(!strcmp(context, "bcdef"));
    log_event('x');
}

static void check_roots(void *request, void *context) {
    node *cycle = context;
    CHECK(cycle->next->next == cycle && cycle->number++ == get_round(request));
    CHECK(cay_state() == cycle->next && cay_slot_get(&local_slot) == cycle->value);
    CHECK(cay_map_get(cycle->value, cycle) == cay_from_int(cay_identity_hash(cycle)));
    CHECK(cay_stats().allocated_bytes >= (uint64_t)get_round(request) * 40000);
    for (int i = 0; i < 40; i++) cay_keep(cay_bytes_new(1000));
    if (get_round(request) % 4 == 2) cay_collect();
    CHECK(cay_stats().old_collections >= (uint64_t)(get_round(request) + 2) / 4);
    echo_round(request);
}

static void hold_roots(void *) {
    node *cycle = cay_new(node);
    cay_set(cycle, next, cay_new(node));
    cay_set(cycle->next, next, cycle);
    cay_set(cycle, value, cay_map_new());
    cay_map_set(cycle->value, cycle, cay_from_int(cay_identity_hash(cycle)));
    cay_set_state(cycle->next);
    cay_slot_set(&local_slot, cycle->value);
    OK(cay_at_exit(check_interior_context, (char *)cay_chars(cay_string_new("abcdef")) + 1));
    OK(cay_listen(cay_self(), check_roots, cycle));
}

SCENARIO(roots_identity_and_counters_survive, "xx") {
    cay_port isolates[] = {spawn_lightweight(hold_roots, nullptr),
                           spawn_lightweight(hold_roots, nullptr)};
    for (int i = 0; i < 2; i++) call_while_packed(isolates[i], 12);
}

static void check_timer_context(void *context) {
    static int next_number;
    CHECK(((node *)context)->number == next_number++);
    if (next_number == 40) log_event('t');
}

static void start_timers(void *) {
    for (int i = 0; i < 40; i++) {
        node *context = cay_new(node);
        context->number = i;
        OK(cay_after(CAY_MS(i), check_timer_context, context, nullptr));
    }
}

SCENARIO(many_contexts_survive, "t") {
    OK(cay_join(spawn_lightweight(start_timers, nullptr), TIMEOUT, nullptr));
}

/* Resources and weak references. */

static cay_resource *new_logged_resource(char event) {
    return cay_resource_new(EVENT(event), log_event_callback,
                            &(cay_resource_options){.bytes = 1000});
}

static void check_resources(void *request, void *context) {
    CHECK(cay_native(cay_array_get(context, 0)) == EVENT('b'));
    CHECK(cay_stats().native_bytes == 3000);
    echo_round(request);
}

static void hold_resources(void *) {
    cay_array *held = cay_array_new(3);
    cay_array_set(held, 1, new_logged_resource('a'));
    cay_keep(new_logged_resource('d'));
    cay_array_set(held, 0, new_logged_resource('b'));
    cay_array_set(held, 2, new_logged_resource('c'));
    OK(cay_listen(cay_self(), check_resources, held));
}

SCENARIO(dead_resources_go_at_once_and_live_ones_newest_first, "dcba") {
    call_while_packed(spawn_lightweight(hold_resources, nullptr), 3);
}

CAY_RECORD(weak_state, CAY_REF(node, key), CAY_REF(cay_weak, live), CAY_REF(cay_weak, dead),
           CAY_REF(cay_weak_map, map));

static void check_weak_references(void *request, void *context) {
    weak_state *state = context;
    CHECK(cay_weak_get(state->live) == state->key && !cay_weak_get(state->dead));
    node *second_key = cay_weak_map_get(state->map, state->key);
    CHECK(cay_weak_map_get(state->map, second_key) == cay_from_int(7));
    CHECK(cay_length(state->map) == 2);
    echo_round(request);
}

static void hold_weak_references(void *) {
    weak_state *state = cay_new(weak_state);
    node *second_key = cay_new(node), *dead_key = cay_new(node);
    cay_set(state, key, cay_new(node));
    cay_set(state, live, cay_weak_new(state->key));
    cay_set(state, dead, cay_weak_new(dead_key));
    cay_set(state, map, cay_weak_map_new());
    cay_weak_map_set(state->map, second_key, cay_from_int(7));
    cay_weak_map_set(state->map, state->key, second_key);
    cay_weak_map_set(state->map, dead_key, dead_key);
    OK(cay_listen(cay_self(), check_weak_references, state));
}

SCENARIO(weak_references_and_ephemerons_are_resolved, "") {
    call_while_packed(spawn_lightweight(hold_weak_references, nullptr), 3);
}

enum { CHAIN_LENGTH = 64 };

static void collect_and_check_chain(void *request, void *context) {
    weak_state *state = context;
    cay_collect();
    CHECK(cay_length(state->map) == CHAIN_LENGTH);
    node *key = state->key;
    for (int i = 1; i <= CHAIN_LENGTH; i++) {
        key = cay_weak_map_get(state->map, key);
        CHECK(key && key->number == i);
    }
    echo_round(request);
}

/* Each value is the next key, so marking reaches most entries before their keys. */
static void hold_ephemeron_chain(void *) {
    weak_state *state = cay_new(weak_state);
    cay_set(state, key, cay_new(node));
    cay_set(state, map, cay_weak_map_new());
    for (node *key = state->key, *value; key->number < CHAIN_LENGTH; key = value) {
        value = cay_new(node);
        value->number = key->number + 1;
        cay_weak_map_set(state->map, key, value);
    }
    OK(cay_listen(cay_self(), collect_and_check_chain, state));
}

SCENARIO(ephemerons_survive_a_collection_in_each_run, "") {
    call_while_packed(spawn_lightweight(hold_ephemeron_chain, nullptr), 4);
}

static void check_frozen(void *request, void *context) {
    const node *frozen = ((node *)context)->value;
    CHECK(cay_is_frozen(frozen) && !strcmp(cay_chars((cay_string *)frozen->value), "frozen"));
    echo_round(request);
}

static void hold_frozen(void *) {
    node *source = cay_new(node), *container = cay_new(node);
    cay_set(source, value, cay_string_new("frozen"));
    void *frozen = nullptr;
    OK(cay_freeze(source, &frozen));
    cay_set(container, value, frozen);
    OK(cay_listen(cay_self(), check_frozen, container));
}

SCENARIO(a_frozen_graph_stays_alive, "") {
    call_while_packed(spawn_lightweight(hold_frozen, nullptr), 3);
}

/* Residency. */

static void resize_state(void *request, void *) {
    int length = 0;
    for (const node *each = cay_state(); each; each = each->next) CHECK(each->number == length++);
    node *list = nullptr;
    for (int i = get_round(request); i--;) {
        node *added = cay_new(node);
        added->number = i;
        cay_set(added, next, list);
        list = added;
    }
    cay_set_state(list);
    send_reply(request, cay_from_int(length));
}

static void serve_resizes(void *) { OK(cay_listen(cay_self(), resize_state, nullptr)); }

SCENARIO(a_large_heap_stays_resident_until_it_shrinks, "") {
    cay_port isolate = spawn_lightweight(serve_resizes, nullptr);
    int previous_length = 0;
    static const int lengths[] = {10, 1024, 1025, 100000, 3, 0};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        CHECK(call_isolate(isolate, cay_from_int(lengths[i])) == cay_from_int(previous_length));
        previous_length = lengths[i];
        /* A node takes 32 bytes. */
        wait_until_parked_as(isolate,
                             lengths[i] * 32 > CAY_BLOCK_BYTES ? CAY_RESIDENT_LARGE : CAY_PACKED);
    }
}

static node *_Atomic retained;

static void check_retained(void *request, void *context) {
    CHECK(!retained || retained == context);
    echo_round(request);
}

static void hold_retained(void *) {
    retained = cay_retain(cay_new(node));
    OK(cay_listen(cay_self(), check_retained, retained));
}

SCENARIO(a_retained_object_keeps_its_isolate_resident, "") {
    cay_port isolate = spawn_lightweight(hold_retained, nullptr);
    wait_until_parked_as(isolate, CAY_RESIDENT_PINNED);
    call_isolate(isolate, nullptr);
    cay_release(atomic_exchange(&retained, nullptr));
    call_while_packed(isolate, 2);
}

static void check_late_context(void *context) {
    CHECK(((node *)context)->number == 7);
    log_event('x');
}

static void open_ports(void *request, void *) {
    for (int i = 0; i < 100; i++) OK(cay_port_open(nullptr, nullptr, nullptr, &(cay_port){}));
    echo_round(request);
}

static void serve_port_opening(void *) {
    node *context = cay_new(node);
    context->number = 7;
    OK(cay_at_exit(check_late_context, context));
    OK(cay_listen(cay_self(), open_ports, nullptr));
}

static void keep_heap(void *) {
    cay_retain(cay_new(node));
    OK(cay_listen(cay_self(), check_retained, nullptr));
}

/* Opening a port changes no reference, so packing need not look at the contexts. */
SCENARIO(a_context_survives_behind_many_new_ports, "x") {
    cay_port isolate = spawn_lightweight(serve_port_opening, nullptr);
    for (int i = 0; i < 6; i++) {
        call_isolate(isolate, nullptr);
        /* It takes the thread's heap, so the next run is at another address. */
        wait_until_parked_as(spawn_lightweight(keep_heap, nullptr), CAY_RESIDENT_PINNED);
    }
}

static void grow_state(void *, void *) {
    node *added = cay_new(node);
    cay_set(added, next, cay_state());
    cay_set(added, value, cay_bytes_new(3000));
    cay_set_state(added);
    OK(cay_send(cay_self(), nullptr));
}

static void grow_forever(void *) {
    OK(cay_listen(cay_self(), grow_state, nullptr));
    OK(cay_send(cay_self(), nullptr));
}

SCENARIO(each_isolate_has_its_own_limit, "") {
    cay_port roomy = spawn_lightweight(serve_resizes, nullptr);
    for (size_t blocks = 1; blocks <= 64; blocks *= 2) {
        cay_port limited =
            spawn_isolate_with(grow_forever, nullptr,
                               (cay_isolate_options){.lightweight = true,
                                                     .heap.limit_bytes = blocks * CAY_BLOCK_BYTES});
        CHECK(cay_join(limited, TIMEOUT, nullptr) == CAY_NO_MEMORY);
        call_isolate(roomy, cay_from_int(blocks % 2 ? 100000 : 5));
    }
    CHECK(cay_spawn(grow_forever, nullptr,
                    &(cay_isolate_options){.lightweight = true, .heap.limit_bytes = 1},
                    nullptr) == CAY_INVALID);
}

SCENARIO(spawning_and_growth_stop_at_the_process_limit, "") {
    enum { LIMIT_BYTES = 16 << 20 };
    cay_isolate_options options = {.lightweight = true, .bond = CAY_DEPENDENT};
    cay_port first = spawn_lightweight(serve_resizes, nullptr);
    cay_port second = spawn_lightweight(serve_resizes, nullptr);
    call_isolate(first, cay_from_int(3));
    OK(cay_set_process_limit(LIMIT_BYTES));
    size_t count = 0;
    cay_status status;
    while (!(status = cay_spawn(serve_resizes, nullptr, &options, nullptr)))
        CHECK(++count < LIMIT_BYTES / 512);
    CHECK(status == CAY_NO_MEMORY && strstr(cay_error_detail(), "process limit"));
    CHECK(count > LIMIT_BYTES / 4096);
    call_isolate(second, cay_from_int(1000));
    CHECK(cay_join(second, TIMEOUT, nullptr) == CAY_NO_MEMORY);
    CHECK(call_isolate(first, cay_from_int(3)) == cay_from_int(3));
    OK(cay_set_process_limit(0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(roots_identity_and_counters_survive),
        cmocka_unit_test(many_contexts_survive),
        cmocka_unit_test(dead_resources_go_at_once_and_live_ones_newest_first),
        cmocka_unit_test(weak_references_and_ephemerons_are_resolved),
        cmocka_unit_test(ephemerons_survive_a_collection_in_each_run),
        cmocka_unit_test(a_frozen_graph_stays_alive),
        cmocka_unit_test(a_large_heap_stays_resident_until_it_shrinks),
        cmocka_unit_test(a_retained_object_keeps_its_isolate_resident),
        cmocka_unit_test(a_context_survives_behind_many_new_ports),
        cmocka_unit_test(each_isolate_has_its_own_limit),
        cmocka_unit_test(spawning_and_growth_stop_at_the_process_limit)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
