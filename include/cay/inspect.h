/* Diagnostics for a running program: a list of its isolates, each pause, and snapshots of a heap.
 * For a timeline of it all, set CAY_TRACE=FILE in the environment. */
#ifndef CAY_INSPECT_H
#define CAY_INSPECT_H

#include <cay/memory.h>
#include <stdio.h>

CAY_BEGIN_DECLS

/* Listing isolates. */

typedef enum cay_activity {
    CAY_RUNNING, /* in its own code, or in a system call that this made */
    CAY_BLOCKED, /* in one of Cay's blocking calls */
    CAY_RESTING, /* asleep in its loop, or a worker with no job */
    CAY_IN_HOST  /* attached, and the host has the thread */
} cay_activity;

/* Where an isolate's objects are while it is idle. A resident isolate is a lightweight one that
 * keeps a heap, of at least one block, and still has no thread. */
typedef enum cay_residency {
    CAY_OWN_THREAD,     /* in its heap; it has a thread */
    CAY_PACKED,         /* in one allocation of their size */
    CAY_RESIDENT_BUSY,  /* it runs too often for packing to pay */
    CAY_RESIDENT_LARGE, /* they exceed a block, or it has over 128 ports or pending tasks */
    CAY_RESIDENT_PINNED /* by cay_retain, cay_roots_add, a queued write or a supervisor */
} cay_residency;

typedef struct cay_port_info {
    cay_port port;
    size_t waiting_messages;
    size_t waiting_bytes; /* as the bound counts them */
    size_t bound;
    bool keeps_alive;
} cay_port_info;

/* How many of each thing keep an isolate from finishing. */
typedef struct cay_alive_info {
    size_t ports, timers, calls, watches, jobs, other_tasks;
    size_t io; /* libuv handles and requests, as of its last loop iteration */
} cay_alive_info;

typedef struct cay_isolate_info {
    char name[64];
    cay_port inbox;
    cay_activity activity;
    bool current;                  /* it is the caller */
    bool worker;                   /* it runs offloaded jobs */
    bool paused, stopping, killed; /* it has been asked to, whether or not it has noticed */
    /* Another isolate's sizes lag by up to a block, and the rest dates from its last collection.
     * Its largest_bytes is 0. */
    cay_heap_stats heap;
    cay_alive_info kept_alive_by;
    size_t waiting_messages, waiting_bytes; /* in all its ports */
    size_t waiting_jobs;                    /* that it has offloaded and no worker has taken */
    size_t port_count;
    const cay_port_info *ports; /* the inbox too */
    cay_residency residency;
    /* While it is blocked in a call, a join or a send: the inbox of the isolate that it waits for,
     * if that is one isolate of this process. Otherwise the zero port. */
    cay_port waits_for;
    size_t frozen_bytes; /* of the frozen graphs that it holds, which others may hold too */
    /* The callback, entry function or job that it is in, or NULL, and for how many nanoseconds. The
     * time is accurate to the kernel's tick. For a message handler that began amid other messages,
     * or on a lightweight isolate, it counts from the first cay_inspect that saw the handler. */
    const void *callback;
    uint64_t callback_time;
    /* Once that time is 10 ms: its symbol, or FILE+OFFSET if the file is stripped. Otherwise "". */
    char callback_name[128];
} cay_isolate_info;

/* One frozen graph. With no holder and no name, a queued message or a cay_retain keeps it. */
typedef struct cay_frozen_info {
    uintptr_t address; /* of the value that cay_freeze returned */
    const char *type;  /* of that value */
    size_t bytes;
    /* The isolates that refer to it, or did at their last collection of the old generation. */
    size_t holder_count;
    const cay_port *holders;
    size_t name_count;
    const char *const *names; /* under which it or a part of it is published */
} cay_frozen_info;

typedef struct cay_inspection {
    size_t count;
    const cay_isolate_info *isolates; /* oldest first */
    size_t frozen_count;
    const cay_frozen_info *frozen;
} cay_inspection;

/* Describes every isolate of the process. Any thread, but not a signal handler. It stops none of
 * them and waits for none, so it works while one is stuck, and the statistics are not of one
 * instant. Fails with CAY_NO_MEMORY. */
CAY_API CAY_MUST_USE cay_status cay_inspect(cay_inspection **inspection);
CAY_API void cay_inspection_free(cay_inspection *inspection);

/* Writes it as a JSON array with a line for each isolate, and flushes. Fails with CAY_IO_ERROR. */
CAY_API cay_status cay_inspection_write(const cay_inspection *inspection, FILE *to);

/* Likewise, with a line for each frozen graph. */
CAY_API cay_status cay_inspection_write_frozen(const cay_inspection *inspection, FILE *to);

/* Pauses. */

typedef struct cay_heap_sizes {
    size_t young_bytes, old_bytes, native_bytes;
} cay_heap_sizes;

typedef struct cay_pause_info {
    const char *cause; /* a literal, such as "nursery full" */
    uint64_t start, end;
    cay_heap_sizes before, after;
} cay_pause_info;

/* Has `observer` called after each pause that the current isolate's cay_stats counts; NULL turns
 * that off. It runs inside the call that collected, so like a destructor it must not use managed
 * objects, and `context` must not be one. */
typedef void cay_pause_observer(const cay_pause_info *pause, void *context);
CAY_API void cay_observe_pauses(cay_pause_observer *observer, void *context);

/* Snapshots. */

/* Collects the current isolate's heap as cay_collect does, and writes what is left as a
 * .heapsnapshot for Chrome DevTools. Strings appear in it, up to their first 256 bytes. It
 * allocates up to 100 bytes an object from outside the heap, and no other isolate waits for it.
 * Fails with CAY_IO_ERROR or CAY_NO_MEMORY, and the file may then be incomplete. */
CAY_API CAY_MUST_USE cay_status cay_write_snapshot(const char *path);

/* Writes any bytes as a quoted JSON string, as all of Cay's formats do. The output is plain ASCII
 * with no markup, so it is safe in an HTML script. Invalid UTF-8 becomes U+FFFD. Any thread. */
CAY_API void cay_write_json_string(FILE *to, const void *bytes, size_t length);

CAY_END_DECLS

#endif
