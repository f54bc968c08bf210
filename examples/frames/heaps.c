/* Samples the heaps of the UI and its workers with cay_inspect. */
#include "heaps.h"

#include <string.h>

heap_view *heaps_find(heap_view *views, cay_port isolate) {
    for (int i = 0; i < HEAPS; i++)
        if (cay_port_equal(views[i].isolate, isolate)) return &views[i];
    return NULL;
}

static const cay_isolate_info *find_isolate(const cay_inspection *inspection, cay_port isolate) {
    for (size_t i = 0; i < inspection->count; i++)
        if (cay_port_equal(inspection->isolates[i].inbox, isolate)) return &inspection->isolates[i];
    return NULL;
}

/* Cancelling a job that is running ends its worker, and a new one takes over that view. */
static void assign_views(heap_view *views, const cay_inspection *inspection) {
    for (heap_view *view = views; view < views + HEAPS; view++) {
        if (find_isolate(inspection, view->isolate)) continue;
        view->isolate = (cay_port){0};
        view->blocks = NULL;
    }
    views[0].isolate = cay_self();
    for (size_t i = 0; i < inspection->count; i++) {
        heap_view *unused = heaps_find(views, (cay_port){0});
        if (unused && !heaps_find(views, inspection->isolates[i].inbox))
            unused->isolate = inspection->isolates[i].inbox;
    }
}

void heaps_sample(heap_view *views) {
    cay_inspection *inspection;
    if (cay_inspect(&inspection)) return;
    assign_views(views, inspection);
    for (heap_view *view = views; view < views + HEAPS; view++) {
        const cay_isolate_info *info = find_isolate(inspection, view->isolate);
        view->stats = info ? info->heap : (cay_heap_stats){0};
        memmove(view->samples, view->samples + 1, sizeof view->samples - sizeof *view->samples);
        view->samples[HEAP_SAMPLES - 1] = (heap_sample){(float)view->stats.used_bytes / 0x1p20F,
                                                        (float)view->stats.old_bytes / 0x1p20F};
    }
    cay_inspection_free(inspection);
}

/* Making the bytes may change the blocks. Entries that are left over stay zero. */
cay_bytes *heap_list_blocks(void) {
    size_t count = cay_blocks(NULL, 0);
    cay_bytes *blocks = cay_bytes_new(count * sizeof(cay_block_info));
    cay_blocks((void *)cay_data(blocks), count);
    return blocks;
}

cay_port heap_get_owner(void) {
    cay_inspection *inspection;
    cay_port inbox = {0};
    if (cay_inspect(&inspection)) return inbox;
    for (size_t i = 0; i < inspection->count; i++)
        if (inspection->isolates[i].current) inbox = inspection->isolates[i].inbox;
    cay_inspection_free(inspection);
    return inbox;
}
