/* The fault-injection test case for containers, buffers and the calls on any value. */
#include "test_cases.h"

#include <string.h>

void test_data(void *) {
    enum { COUNT = 600 };
    cay_list *queue = cay_list_new();
    cay_builder *text = cay_builder_new();
    cay_map *map = cay_map_new();
    cay_map_reserve(map, COUNT);
    for (int i = 0; i < COUNT; i++) {
        cay_list_push_front(queue, cay_f64_array_new(3));
        cay_builder_append_format(text, "%4d", i);
        cay_map_set(map, cay_from_double(i * 1e100), cay_array_new(1));
    }
    cay_list_push(queue, map);
    cay_list_push(queue, cay_builder_to_string(text));
    cay_list_push(queue, cay_buffer_new(100 * KIB));
    cay_list *copy = cay_deep_clone(queue);
    CHECK(cay_equal(queue, copy));
    CHECK(strstr(cay_chars(cay_format_value(copy, 64 * KIB)), " 598 599\""));
    for (int i = 1; i < COUNT; i++) CHECK(cay_map_remove(map, cay_from_double(i * 1e100)));
    CHECK(!cay_equal(queue, copy) && cay_length(cay_slice(copy, 1, COUNT)) == COUNT);
    record_checkpoint();
}
