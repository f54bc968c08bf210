/* Frozen graphs in cay_inspect and in heap snapshots. */
#include "tests/isolate/scenario.h"

#include <stdlib.h>
#include <unistd.h>

static void keep_message(void *message) {
    cay_set_state(message);
    OK(cay_listen(cay_self(), log_event_handler, EVENT('x')));
    OK(cay_send(cay_parent(), NULL));
}

static const cay_frozen_info *find_graph(const cay_inspection *inspection, const void *root) {
    for (size_t i = 0; i < inspection->frozen_count; i++)
        if (inspection->frozen[i].address == (uintptr_t)root) return &inspection->frozen[i];
    return NULL;
}

SCENARIO(each_graph_is_listed_with_its_holders_and_names, "") {
    void *shared, *private;
    OK(cay_freeze(cay_bytes_new(100000), &shared));
    OK(cay_freeze(cay_string_new("private"), &private));
    CHECK(!cay_publish("first", shared) && !cay_publish("second", shared));
    cay_port holders[3] = {cay_self()};
    for (int i = 1; i < 3; i++) {
        holders[i] =
            spawn_isolate_with(keep_message, shared,
                               (cay_isolate_options){.bond = CAY_DEPENDENT, .lightweight = i == 2});
        receive_message(cay_self());
    }
    cay_inspection *inspection;
    if (!OK(cay_inspect(&inspection))) return;
    const cay_frozen_info *graph = find_graph(inspection, shared),
                          *other = find_graph(inspection, private);
    if (!CHECK(inspection->frozen_count == 2 && graph && other)) return;
    CHECK(graph->bytes == 100008 && !strcmp(graph->type, "cay_bytes") && graph->holder_count == 3);
    CHECK(other->holder_count == 1 && other->holders[0].id == cay_self().id && !other->name_count);
    for (size_t i = 0; i < 3; i++) {
        int match_count = 0;
        for (size_t j = 0; j < graph->holder_count; j++)
            match_count += graph->holders[j].id == holders[i].id;
        CHECK(match_count == 1 &&
              inspection->isolates[i].frozen_bytes == graph->bytes + (i ? 0 : other->bytes));
    }
    char json[1024] = "";
    FILE *file = fmemopen(json, sizeof json, "w");
    OK(cay_inspection_write_frozen(inspection, file));
    fclose(file);
    CHECK(strstr(json, "\"type\":\"cay_bytes\",\"bytes\":100008,\"holders\":[\""));
    CHECK(strstr(json, "[\"first\",\"second\"]}") || strstr(json, "[\"second\",\"first\"]}"));
    cay_inspection_free(inspection);
}

SCENARIO(a_snapshot_has_one_node_for_a_graph, "") {
    cay_array *array = cay_array_new(2);
    cay_array_set(array, 0, cay_bytes_new(123400));
    void *frozen;
    OK(cay_freeze(array, &frozen));
    cay_array_set(array, 0, frozen);
    cay_array_set(array, 1, cay_array_get(frozen, 0));
    cay_set_state(array);
    char path[] = "/tmp/cay-snapshot-XXXXXX";
    static char json[1 << 16];
    int fd = mkstemp(path);
    OK(cay_write_snapshot(path));
    CHECK(read(fd, json, sizeof json - 1) > 0);
    close(fd);
    unlink(path);
    const char *node = strstr(json, ",123432,0,0");
    CHECK(node && !strstr(node + 1, ",123432,0,0") && strstr(json, "\"frozen graph\""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_graph_is_listed_with_its_holders_and_names),
        cmocka_unit_test(a_snapshot_has_one_node_for_a_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
