/* Weak references: creation and the read barrier. */
#include "heap/allocate.h"
#include "heap/gc/ephemeron.h"
#include "heap/state.h"
#include "heap/type.h"

/* A double must not vanish because it happens to be boxed, so its bits take the target's place. */
typedef struct weak_double {
    cay_weak weak;
    double number;
} weak_double;

cay_weak *cay_weak_new(void *target) {
    if (!heap_accepts(heap_current(), target))
        error_abort("cay_weak_new: the target is not an object of this isolate's heap");
    if (unlikely(is_boxed_double(target))) {
        weak_double *holder = allocate_builtin(cay_weak_cay_header_(), sizeof *holder, 1);
        holder->number = cay_to_double(target);
        return &holder->weak;
    }
    cay_weak *weak = allocate_builtin(cay_weak_cay_header_(), sizeof *weak, 1);
    weak->target = target;
    return weak;
}

void *cay_weak_get(const cay_weak *weak) {
    EXPECT_TYPE(cay_weak, weak);
    if (unlikely(header_bytes(cay_header_(weak)) == WORD_BYTES + sizeof(weak_double)))
        return cay_from_double(((const weak_double *)weak)->number);
    heap *h = heap_current();
    void *target = weak->target;
    if (!h->cycle.condemned || !weak_is_dead(h, target)) return target;
    if (h->cycle.phase == GC_CLEARING) return NULL;
    mark_log(h, target);
    return target;
}
