/* A probe of cay_inspect, heap snapshots and the pause observer. */
#include "api_probe.h"

#include <stdlib.h>
#include <string.h>

static void count_pause(const cay_pause_info *pause, void *context) {
    EXPECT(pause->cause && pause->start <= pause->end);
    ++*(uint64_t *)context;
}

static void check_listing(const cay_inspection *inspection, size_t waiting) {
    size_t self_count = 0, supervisor_count = 0;
    for (const cay_isolate_info *info = inspection->isolates;
         info < inspection->isolates + inspection->count; info++) {
        EXPECT(info->current == cay_port_equal(info->inbox, cay_self()));
        EXPECT(!info->current || info->waiting_messages == waiting);
        self_count += info->current;
        supervisor_count += cay_port_equal(info->inbox, cay_parent());
    }
    EXPECT(self_count == 1 && supervisor_count == 1);

    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    EXPECT(stream);
    EXPECT_OK(cay_inspection_write(inspection, stream));
    cay_write_json_string(stream, "\"", 1);
    EXPECT(fclose(stream) == 0 && strstr(text, "\"supervisor\"") && text[length - 1] == '"');
    free(text);
}

void probe_inspection(api_probe *self) {
    uint64_t *pauses = self->state = allocate_zeroed(sizeof *pauses);
    *pauses = cay_stats().pauses;
    cay_observe_pauses(count_pause, pauses);
    mutator_run_steps(self->mutator, random_size(self->rng, 400));
    EXPECT_OK(cay_write_snapshot("/dev/null"));
    audit_heap(self->mutator);
    EXPECT(*pauses == cay_stats().pauses);

    size_t waiting = random_below(self->rng, 4);
    for (size_t i = 0; i < waiting; i++) EXPECT_OK(cay_send(cay_self(), NULL));
    cay_inspection *inspection;
    EXPECT_OK(cay_inspect(&inspection));
    check_listing(inspection, waiting);
    cay_inspection_free(inspection);
}
