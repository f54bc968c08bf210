/* A probe of the containers and the calls on any value, interleaved with the mutator's steps. */
#include "api_probe.h"

/* A map from each number below `count` to a list of it in three forms. */
static cay_map *build_index(api_probe *self, size_t count) {
    cay_map *index = cay_map_new();
    if (one_in(self->rng, 2)) cay_map_reserve(index, count);
    for (size_t i = 0; i < count; i++) {
        cay_builder *text = cay_builder_new();
        cay_builder_append_format(text, "%zu", i);
        cay_list *forms = cay_list_new();
        cay_list_push(forms, cay_builder_to_string(text));
        cay_list_push_front(forms, cay_from_double((double)i * 1e100));
        cay_list_push(forms, cay_u32_array_from(&(uint32_t){(uint32_t)i}, 1));
        cay_map_set(index, cay_from_double((double)i), forms);
        if (one_in(self->rng, 16)) mutator_run_steps(self->mutator, 2);
    }
    return index;
}

void probe_data(api_probe *self) {
    size_t count = random_size(self->rng, 700);
    cay_map *index = build_index(self, count), *copy = cay_deep_clone(index);
    EXPECT(cay_equal(index, copy));
    EXPECT(cay_equal(cay_format_value(index, SIZE_MAX), cay_format_value(copy, SIZE_MAX)));

    void *key, *forms;
    for (uint64_t position = 0; cay_map_next(copy, &position, &key, &forms); count--) {
        EXPECT(cay_equal(cay_slice(forms, 0, 3), cay_map_get(index, key)));
        EXPECT(cay_to_double(cay_list_pop_front(forms)) == cay_to_double(key) * 1e100);
        EXPECT(cay_u32_array_get(cay_list_pop(forms), 0) == (uint32_t)cay_to_double(key));
        EXPECT(cay_map_remove(copy, key));
        if (one_in(self->rng, 16)) mutator_run_steps(self->mutator, 2);
    }
    EXPECT(!count && !cay_length(copy));
    EXPECT(cay_get_process_stats().used_bytes <= cay_get_process_stats().limit_bytes);
}
