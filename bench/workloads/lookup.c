/* The lookup workload: eight readers consult a map that is frozen and published five times. */
#include "bench.h"

enum { READER_COUNT = 8, VERSION_COUNT = 5 };

CAY_RECORD(index_entry, CAY_REF(cay_string, name), CAY_FIELD(int, id));
CAY_RECORD(reader_setup, CAY_FIELD(int, index), CAY_FIELD(int, n));

static void look_up_keys(void *, void *keys) {
    void *index;
    MUST(cay_get_published("index", &index));
    int64_t sum = 0;
    for (size_t i = 0, count = cay_length(keys); i < count; i++)
        sum += ((const index_entry *)cay_map_get(index, cay_array_get(keys, i)))->id;
    MUST(cay_send(cay_parent(), cay_from_int(sum)));
}

static void start_reader(void *message) {
    const reader_setup *setup = message;
    uint32_t rng = WORKLOAD_SEED + setup->index;
    cay_array *keys = cay_array_new(setup->n / 10);
    for (size_t i = 0; i < cay_length(keys); i++)
        cay_array_set(keys, i, make_text((int)(xorshift(&rng) % setup->n)));
    MUST(cay_listen(cay_self(), look_up_keys, keys));
    MUST(cay_send(cay_parent(), NULL));
}

static index_entry *index_entry_new(int id, cay_string *name) {
    index_entry *entry = cay_new(index_entry);
    entry->id = id;
    cay_set(entry, name, name);
    return entry;
}

void run_lookup(int n) {
    cay_map *index = cay_map_new();
    for (int i = 0; i < n; i++)
        cay_map_set(index, make_text(i), index_entry_new(i, make_text(3 * i)));
    cay_port readers[READER_COUNT];
    for (int i = 0; i < READER_COUNT; i++) {
        reader_setup *setup = cay_new(reader_setup);
        setup->index = i;
        setup->n = n;
        MUST(cay_spawn(start_reader, setup, &(cay_isolate_options){.bond = CAY_DEPENDENT},
                       &readers[i]));
    }
    for (int i = 0; i < READER_COUNT; i++) receive_message();

    workload_start();
    double publish_ms[VERSION_COUNT];
    int64_t check = 0;
    for (int version = 1; version <= VERSION_COUNT; version++) {
        cay_map_set(index, cay_string_new("version"), index_entry_new(version, NULL));
        int64_t start = now_ns();
        void *frozen;
        MUST(cay_freeze(index, &frozen));
        MUST(cay_publish("index", frozen));
        publish_ms[version - 1] = (double)(now_ns() - start) / 1e6;
        for (int i = 0; i < READER_COUNT; i++) MUST(cay_send(readers[i], NULL));
        for (int i = 0; i < READER_COUNT; i++) check += cay_to_int(receive_message());
    }
    workload_figure("publish_ms", get_median(publish_ms, VERSION_COUNT));
    workload_finish_with(check, index);
}
