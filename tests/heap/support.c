/* Implements the fixtures and assertions of support.h. */
#include "tests/heap/support.h"

#include <stdio.h>
#include <unistd.h>

void attach_with(cay_heap_options options) {
    scrub_stack();
    assert_ok(cay_attach(&(cay_attach_options){.run.main.heap = options}));
}

int attach(void **state) {
    attach_with((cay_heap_options){0});
    return 0;
}

int detach(void **state) { return cay_self().id ? (int)cay_detach() : 0; }

size_t select_size(size_t normal_size, size_t debug_size) {
    return getenv("CAY_DEBUG") ? debug_size : normal_size;
}

bool can_measure_memory(void) {
    return !getenv("CAY_DEBUG") && !getenv("ASAN_OPTIONS") && !getenv("TSAN_OPTIONS");
}

size_t get_resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file) abort();
    assert_non_null(fgets(line, sizeof line, file));
    (void)fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)getpagesize();
}

uint64_t random_below(uint64_t *seed, uint64_t end) {
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (*seed >> 24) % end;
}

OUT_OF_LINE __attribute__((no_sanitize("address"))) void scrub_stack(void) {
    char area[32 * KIB];
    explicit_bzero(area, sizeof area);
}

void collect_garbage(void) {
    scrub_stack();
    cay_collect();
}

OUT_OF_LINE void allocate_garbage(size_t bytes) {
    enum { PAYLOAD_BYTES = 248 };
    for (size_t allocated = 0; allocated < bytes; allocated += PAYLOAD_BYTES + 8)
        cay_keep(cay_bytes_new(PAYLOAD_BYTES));
}

cell *cell_new(int64_t number, cell *next) {
    cell *head = cay_new(cell);
    head->number = number;
    cay_set(head, next, next);
    return head;
}

OUT_OF_LINE cell *chain_new(size_t length) {
    cell *head = NULL;
    for (size_t i = 0; i < length; i++) head = cell_new((int64_t)i, head);
    return head;
}

OUT_OF_LINE void assert_chain(const cell *head, size_t length) {
    for (; head && head->number == (int64_t)length - 1; head = head->next) length--;
    assert_null(head);
    assert_int_equal(length, 0);
}

void assert_contains(const char *text, const char *substring) {
    if (!strstr(text, substring)) fail_msg("\"%s\" does not contain \"%s\"", text, substring);
}

void assert_fails(cay_callback *body, void *context, cay_status status, const char *substring) {
    assert_string_equal(cay_strerror(cay_try(body, context)), cay_strerror(status));
    assert_contains(cay_error_detail(), substring);
}

void *copy_by_message(const void *value) {
    void *copy = NULL;
    assert_ok(cay_send(cay_self(), value));
    assert_ok(cay_receive(cay_self(), 0, &copy));
    return copy;
}
