/* Pins and retains of frozen pointers. A pin belongs to one heap's entry. A retain belongs to the
 * area, since any thread may release it, also after the heap has ended. The retaining heap keeps
 * its entry meanwhile, because it may read the pointer back and store it. */
#include "heap/frozen/references.h"
#include "heap/state.h"

void frozen_pin(heap *h, const void *context) {
    area_entry *entry = frozen_find_entry(h->frozen, context);
    if (entry) entry->pin_count++;
}

void frozen_unpin(heap *h, const void *context) {
    area_entry *entry = frozen_find_entry(h->frozen, context);
    if (!entry || !entry->pin_count) return;
    entry->pin_count--;
    frozen_stamp(h->frozen, entry);
}

cay_status frozen_retain(heap *h, const void *pointer) {
    frozen_share(h, pointer);
    if (!frozen_adopt(h, pointer)) return CAY_NO_MEMORY;
    area_entry *entry = frozen_find_entry(h->frozen, pointer);
    if (!entry->retained) {
        entry->retained = true;
        fetch_add(&h->frozen->retained_count, 1);
        fetch_add(&entry->area->retainer_count, 1);
    }
    frozen_share(h, pointer);
    if (fetch_add(&entry->area->retain_count, 1) == UINT32_MAX)
        error_abort("cay_retain: the frozen graph of %p was retained 2^32 times", pointer);
    return CAY_OK;
}

bool frozen_clear_retained(frozen_references *references, area_entry *entry) {
    if (!entry->retained || load_acquire(&entry->area->retain_count)) return false;
    entry->retained = false;
    fetch_add(&references->retained_count, -1);
    fetch_add(&entry->area->retainer_count, -1);
    frozen_stamp(references, entry);
    return true;
}

/* An idle retainer would otherwise keep its entry for ever. */
static void request_cycle(frozen_references *references, void *pointer) {
    if (!load_acquire(&references->retained_count) || !frozen_find_entry(references, pointer))
        return;
    store_release(&references->has_released, true);
    references->heap->host->wake(load_relaxed(&references->owner));
}

void frozen_release_retained(heap *h, const void *pointer) {
    frozen_area *area = area_find(pointer);
    uint32_t previous_count = fetch_add(&area->retain_count, -1);
    if (!previous_count)
        error_abort("cay_release: the object at %p is released more often than it was retained",
                    pointer);
    area_entry *entry = h ? frozen_find_entry(h->frozen, pointer) : nullptr;
    if (entry) frozen_clear_retained(h->frozen, entry);
    if (previous_count == 1 && load_acquire(&area->retainer_count))
        frozen_visit_holders(request_cycle, (void *)pointer);
    area_release(area, 1);
}
