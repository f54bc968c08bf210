/* The slow paths of the visited and shared bitmaps. */
#include "extensions/cbor/sharing.h"

bool sharing_load_page(sharing *self, uintptr_t page) {
    size_t index = pointer_index_add(&self->pages, (const void *)page);
    if (index == VECTOR_COUNT(&self->bitmaps, page_bitmaps))
        vector_append(&self->bitmaps, &(page_bitmaps){}, sizeof(page_bitmaps));
    self->failed = self->pages.failed || self->bitmaps.failed;
    if (self->failed) return false;
    self->cache[page % SHARING_CACHE_SIZE].page = page;
    self->cache[page % SHARING_CACHE_SIZE].index = index;
    return true;
}

void sharing_switch_to_bitmaps(sharing *self) {
    size_t count = self->object_count;
    self->object_count = 0;
    self->uses_bitmaps = true;
    self->pages = (pointer_index){};
    self->bitmaps = (vector){};
    memset(self->cache, 0, sizeof self->cache);
    for (size_t i = 0; i < count; i++) sharing_visit_in_bitmaps(self, self->inline_objects[i]);
}
