/* Probes of frozen graphs and parallel maps, interleaved with the mutator's steps. */
#include "api_probe.h"

#include <stdlib.h>

static cay_slot versions_slot;

/* Element i is the text of `first` + i. */
static cay_array *create_texts(size_t first, size_t count) {
    cay_array *texts = cay_array_new(count);
    for (size_t i = 0; i < count; i++) cay_array_set(texts, i, cay_string_format("%zu", first + i));
    return texts;
}

static size_t parse_text(const cay_string *text) { return strtoul(cay_chars(text), NULL, 10); }

static void check_texts(const cay_array *texts) {
    EXPECT(cay_is_frozen(texts));
    size_t first = parse_text(cay_array_get(texts, 0));
    for (size_t i = 0; i < cay_length(texts); i++)
        EXPECT(parse_text(cay_array_get(texts, i)) == first + i);
}

/* Versions move between the name, the inbox and a mutable array while the heap collects. */
void probe_frozen(api_probe *self) {
    enum { VERSION_COUNT = 8 };
    cay_slot_set(&versions_slot, cay_array_new(VERSION_COUNT));
    for (size_t step = 0, step_count = 1 + random_size(self->rng, 64); step < step_count; step++) {
        void *version;
        if (!step || one_in(self->rng, 2)) {
            EXPECT_OK(cay_freeze(create_texts(step, 1 + random_size(self->rng, 2000)), &version));
            EXPECT_OK(cay_publish("stress texts", version));
        }
        EXPECT_OK(cay_get_published("stress texts", &version));
        EXPECT_OK(cay_send(cay_self(), version));
        mutator_run_steps(self->mutator, 4);
        EXPECT_OK(cay_receive(cay_self(), 0, &version));
        cay_array_set(cay_slot_get(&versions_slot), random_below(self->rng, VERSION_COUNT),
                      version);
        version =
            cay_array_get(cay_slot_get(&versions_slot), random_below(self->rng, VERSION_COUNT));
        if (version) check_texts(version);
    }
    EXPECT_OK(cay_publish("stress texts", NULL));
}

static void *parse_item(void *item, size_t index, void *) {
    EXPECT(parse_text(item) == index);
    return cay_from_int((int64_t)index);
}

static void *add_integers(void *left, void *right, void *) {
    return cay_from_int(cay_to_int(left) + cay_to_int(right));
}

typedef struct parallel_state {
    int64_t expected_sum;
    bool is_cancelled;
} parallel_state;

static void on_sum(cay_status status, void *sum, void *context) {
    api_probe *self = context;
    const parallel_state *state = self->state;
    EXPECT_STATUS(status, state->is_cancelled ? CAY_CANCELLED : CAY_OK);
    EXPECT(status || cay_to_int(sum) == state->expected_sum);
    record_callback(self);
}

void probe_parallel(api_probe *self) {
    size_t count = 1 + random_size(self->rng, 2000);
    parallel_state *state = self->state = allocate_zeroed(sizeof *state);
    *state = (parallel_state){(int64_t)(count * (count - 1) / 2), one_in(self->rng, 3)};
    void *items = create_texts(0, count);
    if (one_in(self->rng, 2)) EXPECT_OK(cay_freeze(items, &items));
    cay_task task;
    expect_callback(self);
    EXPECT_OK(cay_parallel_map(parse_item, items, on_sum, self,
                               &(cay_parallel_options){.reduce = add_integers}, &task));
    mutator_run_steps(self->mutator, random_size(self->rng, 64));
    if (state->is_cancelled) EXPECT_OK(cay_cancel(task));
}
