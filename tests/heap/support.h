/* Support for the heap tests. Each runs on an isolate attached to the main thread, so that it can
 * use cmocka assertions directly. */
#ifndef TESTS_HEAP_SUPPORT_H
#define TESTS_HEAP_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cay/cay.h>
#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* A function that makes garbage must not leave pointers to it in its caller's frame. */
#define OUT_OF_LINE __attribute__((noinline))

#define assert_ok(call) assert_string_equal(cay_strerror(call), cay_strerror(CAY_OK))

CAY_RECORD(cell, CAY_REF(cell, next), CAY_REF(void, payload), CAY_FIELD(int64_t, number));

void attach_with(cay_heap_options options);
int attach(void **state);
int detach(void **state);

#define HEAP_TEST(test) cmocka_unit_test_setup_teardown(test, attach, detach)
#define OWN_HEAP_TEST(test) cmocka_unit_test_teardown(test, detach)

/* Returns `debug_size` when CAY_DEBUG makes every allocation slow, and otherwise `normal_size`. */
size_t select_size(size_t normal_size, size_t debug_size);

/* Whether RSS reflects the heap: sanitizers and the debug modes add memory of their own. */
bool can_measure_memory(void);
size_t get_resident_bytes(void);

uint64_t random_below(uint64_t *seed, uint64_t end);

/* Overwrites the dead frames below the caller, where a stale pointer would be a root. */
void scrub_stack(void);
void collect_garbage(void);

/* Allocates about `bytes` of unreachable objects. */
void allocate_garbage(size_t bytes);

cell *cell_new(int64_t number, cell *next);

/* Numbered from length - 1 at its head down to 0. */
cell *chain_new(size_t length);
void assert_chain(const cell *head, size_t length);

void assert_contains(const char *text, const char *substring);

/* Asserts that `body` fails with `status`, and that the error detail contains `substring`. */
void assert_fails(cay_callback *body, void *context, cay_status status, const char *substring);

/* Sends a value to the isolate's own inbox, and returns the copy. */
void *copy_by_message(const void *value);

#endif
