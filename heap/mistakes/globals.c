/* Scans the writable segments of the program and its libraries, conservatively. */
#include "heap/mistakes/globals.h"

#include "base/lock.h"
#include "base/pointer_index.h"
#include "base/symbol.h"
#include "heap/state.h"
#include "heap/type.h"
#include <link.h>
#include <stdio.h>

/* Scans are long beside a scavenge, so after the first few they get a fifth of the time. */
enum { UNTHROTTLED_SCAN_COUNT = 256, IDLE_TIME_PER_SCAN_TIME = 4, MAX_FINDINGS_PER_SCAN = 16 };

static struct {
    word_lock lock;
    size_t scan_count;
    uint64_t next_scan_at;
    pointer_index variables; /* those that have been reported */
    pointer_index retained;  /* objects that a global has held while they were retained */
} history;

typedef struct global_scan {
    const heap *heap;
    size_t finding_count;
    struct {
        const void *variable, *object;
    } findings[MAX_FINDINGS_PER_SCAN];
} global_scan;

static bool is_root_slot(const heap *h, void *const *variable) {
    for (const root_range *range = h->roots.ranges;
         range && range < h->roots.ranges + h->roots.range_count; range++)
        if (((uintptr_t)variable - (uintptr_t)range->slots) / WORD_BYTES < range->count)
            return true;
    return false;
}

static bool add_if_absent(pointer_index *set, const void *pointer) {
    size_t count = set->count;
    return pointer_index_add(set, pointer) == count;
}

/* A variable that keeps its value after cay_release is common and harmless. */
static void check_variable(global_scan *scan, void *const *variable, const void *pointer) {
    const void *object = block_find_object(block_of(pointer), pointer);
    if (!object || is_root_slot(scan->heap, variable)) return;
    word_lock_acquire(&history.lock);
    if (retain_is_counted(object))
        add_if_absent(&history.retained, object);
    else if (pointer_index_find(&history.retained, object) == POINTER_INDEX_ABSENT &&
             scan->finding_count < MAX_FINDINGS_PER_SCAN &&
             add_if_absent(&history.variables, variable))
        scan->findings[scan->finding_count++] = (typeof(*scan->findings)){variable, object};
    word_lock_release(&history.lock);
}

/* It reads red zones, and variables that other threads are writing. */
[[gnu::no_sanitize("address", "thread")]] static int scan_module(struct dl_phdr_info *module,
                                                                 size_t, void *context) {
    global_scan *scan = context;
    for (const Elf64_Phdr *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        void *const *end = (void *const *)((start + segment->p_memsz) & ~(uintptr_t)7);
        for (void *const *word = (void *const *)round_to_words(start); word < end; word++) {
            if (word == (void *const *)side_tables) {
                word += SIDE_TABLE_COUNT - 1;
                continue;
            }
            const void *value = *(void *const volatile *)word;
            if (value && heap_owns_tag(scan->heap, tag_of(value)))
                check_variable(scan, word, value);
        }
    }
    return 0;
}

void globals_report_unretained(const heap *h) {
    uint64_t start = cay_now();
    if (fetch_add(&history.scan_count, 1) >= UNTHROTTLED_SCAN_COUNT &&
        start < load_relaxed(&history.next_scan_at))
        return;
    global_scan scan = {.heap = h};
    dl_iterate_phdr(scan_module, &scan);
    uint64_t end = cay_now();
    store_relaxed(&history.next_scan_at, end + IDLE_TIME_PER_SCAN_TIME * (end - start));
    for (size_t i = 0; i < scan.finding_count; i++) {
        char name[128];
        symbol_format(scan.findings[i].variable, name, sizeof name);
        fprintf(stderr,
                "cay: the global `%s` holds a %s that is not retained, and may move or die in this "
                "collection: use cay_retain, cay::ref, cay_set_state or cay_roots_add\n",
                name, type_name_of(scan.findings[i].object));
    }
}
