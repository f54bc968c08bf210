/* Root enumeration for tools that traverse a whole heap. */
#include "heap/traverse.h"

#include "heap/state.h"

typedef struct traversal {
    const char *phase;
    void (*traverse)(void *context);
    void *context;
} traversal;

static void run_traversal(heap *h) {
    const traversal *request = h->pause.argument;
    uint64_t start = cay_now();
    heap_close_cursors(h);
    request->traverse(request->context);
    report_phase(h, request->phase, start);
}

void heap_traverse(heap *h, const char *cause, const char *phase, void (*traverse)(void *context),
                   void *context) {
    collect_fully(h, cause);
    h->pause.argument = &(traversal){phase, traverse, context};
    collect_run(h, run_traversal, cause, CAY_FOREVER);
    h->pause.argument = NULL;
}

typedef struct enumeration {
    root_visitor *visit;
    void *context;
    size_t index;
} enumeration;

static void visit_object(void *context, void *object) {
    enumeration *roots = context;
    if (object) roots->visit(roots->context, roots->index, object);
    roots->index++;
}

static void *find_object(const heap *h, void *value) {
    if (heap_contains(h, value)) return block_find_object(block_of(value), value);
    return is_frozen_object(value) && frozen_find_entry(h->frozen, value) ? value : nullptr;
}

static void visit_slots(const heap *h, void *const *slots, size_t count, enumeration *roots) {
    for (size_t i = 0; i < count; i++) visit_object(roots, find_object(h, slots[i]));
}

void heap_visit_roots(heap *h, root_kind kind, root_visitor *visit, void *context) {
    enumeration roots = {visit, context, 0};
    switch (kind) {
    case ROOT_STACK:
        roots_each_on_stack(h, ~(uintptr_t)TAG_BITS, (uintptr_t)h, visit_object, &roots);
        break;
    case ROOT_STATE:
        visit_slots(h, &h->roots.state, 1, &roots);
        visit_slots(h, h->roots.locals.slots, h->roots.locals.count, &roots);
        break;
    case ROOT_RANGES:
        for (size_t i = 0; i < h->roots.range_count; i++)
            visit_slots(h, h->roots.ranges[i].slots, h->roots.ranges[i].count, &roots);
        break;
    default:
        retain_each_of_kind(h, kind == ROOT_RETAINED ? COUNT_RETAINS : COUNT_PINS, visit_object,
                            &roots);
    }
}
