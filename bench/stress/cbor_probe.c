/* A probe of the CBOR codec, which decodes while the mutator's heap is being collected. */
#include "api_probe.h"

#include <cay/cbor.h>

static void *make_container(api_probe *self, const cay_list *earlier) {
    void *element = cay_list_get(earlier, random_below(self->rng, cay_length(earlier)));
    if (random_below(self->rng, 2)) {
        cay_map *map = cay_map_new();
        cay_map_set(map, cay_string_format("%zu", cay_length(earlier)), element);
        return map;
    }
    cay_array *array = cay_array_new(2 + random_size(self->rng, 64));
    cay_array_set(array, 0, cay_list_get(earlier, cay_length(earlier) - 1));
    cay_array_set(array, 1, element);
    return array;
}

void probe_cbor(api_probe *self) {
    cay_list *values = cay_list_new();
    cay_list_push(values, cay_from_double(1e300));
    for (size_t count = random_size(self->rng, 100); count; count--)
        cay_list_push(values, make_container(self, values));
    /* The last container comes first, so that the encoding nests deeply. */
    cay_list_set(values, 0, cay_list_get(values, cay_length(values) - 1));
    cay_bytes *encoding;
    void *decoded;
    EXPECT_OK(cay_cbor_encode(values, nullptr, &encoding));
    mutator_run_steps(self->mutator, random_size(self->rng, 100));
    EXPECT_OK(cay_cbor_decode(cay_data(encoding), cay_length(encoding), nullptr, &decoded));
    mutator_run_steps(self->mutator, random_size(self->rng, 100));
    EXPECT(cay_equal(values, decoded));
}
