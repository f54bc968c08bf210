/* Short test cases that cover the API for fault injection. Each checks every status and fails its
 * isolate at the first error. A wrong result exits the process. */
#ifndef TESTS_SYSTEM_TEST_CASES_H
#define TESTS_SYSTEM_TEST_CASES_H

#include <cay/cay.h>

#define KIB ((size_t)1024)

typedef struct test_case {
    const char *name;
    cay_entry *start;
    int checkpoint_count; /* how often it calls record_checkpoint */
    bool is_attached;     /* it runs under cay_attach, not cay_run */
    bool is_traced;
    void (*set_up)(void); /* runs once, in the parent of the trials; may be NULL */
} test_case;

extern const test_case test_cases[];
extern const size_t test_case_count;

/* Returns true if the test case completed, and false if Cay reported an error. */
bool run_test_case(const test_case *test);

CAY_NORETURN CAY_PRINTF(1, 2) void fail_test(const char *format, ...);
#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : fail_test("%s:%d: check failed: " #condition, __FILE__, __LINE__))

/* Fails the isolate on an unexpected status, which must be one that resource exhaustion
 * explains. */
#define REQUIRE_OK(call) require_status(call, CAY_OK, __FILE__, __LINE__)
#define REQUIRE_STATUS(call, expected) require_status(call, expected, __FILE__, __LINE__)
void require_status(cay_status actual, cay_status expected, const char *file, int line);

void record_checkpoint(void);
void record_checkpoint_if_ok(cay_status status, void *result, void *context); /* a cay_done */

/* A linked list of numbered strings. Some links hold resources, whose destructor calls are
 * counted. */
CAY_RECORD(chain, CAY_REF(chain, next), CAY_REF(void, payload), CAY_FIELD(int, number));
chain *chain_new(int length);
void chain_check(const chain *first, int length);
void *native_new(void);
void native_destroy(void *native);

cay_entry test_objects, test_lifetimes, test_large_heap, test_inspection;    /* heap_cases.c */
cay_entry test_ports, test_children, test_jobs, test_supervisor, test_proxy; /* isolate_cases.c */
cay_entry test_data;                                                         /* data_cases.c */
cay_entry test_frozen, test_parallel;                                        /* sharing_cases.c */
cay_entry test_calls, test_services;                                         /* service_cases.c */
cay_entry test_lightweight;                                     /* lightweight_cases.c */
cay_entry test_sockets, test_watches, test_files, test_process; /* io_cases.c */
cay_entry test_cbor;                                            /* cbor_cases.c */
cay_entry test_nats;                                            /* nats_cases.c */
void set_up_nats(void);

#endif
