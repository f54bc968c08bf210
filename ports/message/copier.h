/* One breadth-first copy of an object graph, into a flat image or a heap fragment.
 *
 * It never writes to the source, which a marker may be reading. The `seen` bitmap records which
 * objects it has copied, and a log of (source, copy) pairs is both its queue and its forwarding
 * table. The log is searched only for objects that turn out to be shared, so a tree needs no hash
 * table. */
#ifndef PORTS_MESSAGE_COPIER_H
#define PORTS_MESSAGE_COPIER_H

#include "heap/gc/finalizer.h"
#include "heap/gc/worklist.h"
#include "heap/memory/fragment.h"
#include "ports/message/message.h"

typedef struct log_entry {
    const void *source;
    uintptr_t copy; /* with LOG_LEAF if it has no references, so that the scan need not load it */
} log_entry;

enum { LOG_LEAF = 1 };

typedef struct log_page {
    struct log_page *next;
    log_entry *end; /* of the entries written; set only once the page is full */
    log_entry entries[];
} log_page;

typedef struct copier {
    heap *heap;
    pending_message *message; /* collects the transferred buffers and the attachments */
    char *top, *limit;
    uintptr_t bias; /* subtracted from each reference: the image's address, or 0 in a fragment */
    heap_fragment *fragment; /* nullptr for a flat image */
    size_t max_bytes;        /* of the fragment; on CAY_FULL, the size that exceeded it */
    log_page *first_page, *last_page;
    log_entry *log_top, *log_limit;
    worklist_segment *shared_slots;   /* in copies; each still holds the source's pointer */
    worklist_segment *frozen_objects; /* one for each slot of a fragment that refers to one */
    size_t native_bytes;
    uint32_t salt; /* 0 until an identity hash needs one */
    bool has_frozen_objects;
} copier;

/* Copies all that `root` reaches, and returns the root's copy through *copy. Frozen objects are not
 * copied, and no reference to them is taken. CAY_FULL means that a flat image or its log is full,
 * or that a fragment would exceed `max_bytes`. After a failure, the copies still hold resources. */
cay_status copier_run(copier *, const void *root, void **copy);

/* Sets the error, and returns CAY_NO_MEMORY. */
cay_status copier_report_no_memory(void);

void copier_free_worklist(worklist_segment *);

#endif
