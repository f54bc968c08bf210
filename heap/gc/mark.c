/* The mark loop, and the SATB log that feeds it.
 *
 * Two markers can pop the same object at once and both scan it, which costs only time: mark
 * bits are set with atomic ORs, and the sweep counts from the bits. */
#include "heap/gc/mark.h"

#include "heap/gc/ephemeron.h"
#include "heap/gc/shared_work.h"
#include "heap/gc/verify.h"
#include "heap/state.h"

enum {
    NEAR_BYTES = 384,
    NEAR_OBJECTS = 32,
    PREFETCH_DEPTH = 8,            /* objects on their way from memory */
    TEST_DELAY = 8,                /* entries whose tags and mark bits are on their way */
    ENTRIES_PER_CLOCK_READ = 1024, /* entries */
    RANGE_LOG2_MIN = 7,            /* the slots of a large array that are scanned at a time */
    BACKLOG_SEGMENTS = 256
};

/* A stack entry is an object, or a range of a large array: the address of its first slot, with
 * RANGE set and the log2 of its length on top. The array's end may cut it short. */
enum { RANGE = 1, RANGE_LOG2_SHIFT = 56 };

static void *range_entry(void **first, unsigned log2) {
    return (void *)((uintptr_t)first | RANGE | (uintptr_t)log2 << RANGE_LOG2_SHIFT);
}

static void **range_first(const void *entry) {
    return (void **)((uintptr_t)entry & (((uintptr_t)1 << RANGE_LOG2_SHIFT) - 1) &
                     ~(uintptr_t)RANGE);
}

static void flag_block(block *b, uint32_t flag, block **list, block **link) {
    if (load_relaxed(&b->flags) & flag || fetch_or(&b->flags, flag) & flag) return;
    *link = exchange(list, b); /* the owner reads the list only after the GC worker has unlocked */
}

/* For a pointer that marking does not follow. */
static inline void mark_if_frozen(const marker *m, const void *value) {
    if (unlikely(is_frozen_object(value))) frozen_mark(m->heap, value);
}

/* With no room on the stack, the object is marked now and its block is scanned later. */
[[gnu::noinline]] static void overflow(marker *m, void *entry) {
    block *b = NULL;
    if ((uintptr_t)entry & RANGE) {
        b = block_at(range_first(entry))->large;
    } else {
        mark_if_frozen(m, entry);
        if (mark_survives(m->condemned, entry)) return;
        b = block_of(entry);
        size_t bytes = header_bytes(load_relaxed(header_of(entry)));
        bitmap_set(block_marks(b), word_in_block(inside(entry)), bits_for(bytes), true);
        fetch_add(&m->heap->shared.traced_bytes, bytes);
    }
    flag_block(b, BLOCK_RESCAN, &m->heap->shared.rescan, &b->next_revisit);
}

static inline void push(marker *m, void *entry) {
    if (unlikely(!worklist_push(&m->stack, m->segments, entry))) overflow(m, entry);
}

void mark_push(void *context, void *object) { push(context, object); }

/* The acquires pair with the release in cay_store_ and the scavenger's. */
static inline void push_slots(marker *m, void **slots, size_t count) {
    worklist_segment *top = m->stack;
    if (likely(top && top->count + count <= WORKLIST_SEGMENT_CAPACITY)) {
        size_t used = top->count;
        for (size_t i = count; i--;) {
            void *value = load_acquire(&slots[i]);
            if (is_object(value)) top->items[used++] = value;
        }
        top->count = used;
        return;
    }
    for (size_t i = count; i--;) {
        void *value = load_acquire(&slots[i]);
        if (is_object(value)) push(m, value);
    }
}

/* Halving leaves the largest ranges at the bottom of the stack, where sharing takes from. */
[[gnu::noinline]] static size_t scan_range(marker *m, void *entry) {
    void **first = range_first(entry);
    void *array = block_at(first)->large->base + WORD_BYTES;
    size_t left =
        (size_t)(object_slots(array) + header_length(load_relaxed(header_of(array))) - first);
    for (unsigned log2 = (unsigned)((uintptr_t)entry >> RANGE_LOG2_SHIFT); log2-- > RANGE_LOG2_MIN;)
        if ((size_t)1 << log2 < left) push(m, range_entry(first + ((size_t)1 << log2), log2));
    size_t count = min_u64(left, 1 << RANGE_LOG2_MIN);
    push_slots(m, first, count);
    return count;
}

[[gnu::noinline]] static void scan_special(marker *m, void *object, uint64_t header) {
    shared_work *shared = &m->heap->shared;
    block *b = block_of(object);
    /* A frozen weak target or key is never cleared, so it keeps its area. */
    mark_if_frozen(m, load_acquire(object_slots(object)));
    if (header_type(header) == TYPE_WEAK_ENTRY) {
        weak_entry *entry = object;
        push_slots(m, (void **)&entry->next, 2);
        void *key = load_acquire(&entry->key);
        if (!key || mark_survives(m->condemned, key)) {
            push_slots(m, &entry->value, 1);
            return;
        }
        store_relaxed(&shared->entries_deferred, true);
        if (m->is_owner && m->heap->cycle.phase == GC_EPHEMERONS)
            weak_entry_resolve(m->heap, entry);
    } else if (header_type(header) != TYPE_WEAK) {
        push_slots(m, object_slots(object), header_references(header));
        return;
    }
    flag_block(b, BLOCK_HAS_WEAK, &shared->weak_blocks, &b->next_weak);
}

/* Returns the work done, in entries. */
[[gnu::always_inline]] static inline size_t scan(marker *m, void *object, uint64_t header,
                                                 bool resolving) {
    if (unlikely(resolving)) weak_key_marked(m->heap, object);
    size_t count = header_references(header);
    if (!count) return 1;
    if (unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_))
        scan_special(m, object, header);
    else if (unlikely(count >= SMALL_OBJECT_MAX / WORD_BYTES))
        return scan_range(m, range_entry(object, 64 - (unsigned)__builtin_clzll(count)));
    else
        push_slots(m, object_slots(object), count);
    return 1 + count / 8;
}

/* Gives the older half of the stack to the shared worklist, if another thread would find that
 * empty. */
static void share_work(marker *m) {
    heap *h = m->heap;
    worklist_segment *top = m->stack;
    if (!top || (!top->next && top->count < 2)) return;
    if (m->is_owner && (h->cycle.phase != GC_MARKING || !shared_work_request_worker(h))) return;
    if (load_relaxed(&h->shared.segment_count)) {
        /* Another is requested only once the earlier ones have started. */
        if (load_relaxed(&h->shared.busy_worker_count) >=
            load_relaxed(&h->shared.requested_worker_count))
            shared_work_request_extra_worker(h);
        return;
    }
    if (!top->next) {
        worklist_segment *half = top->next = segment_cache_acquire(m->segments);
        if (!half) return;
        size_t count = top->count;
        top->count = 0;
        for (size_t i = 0; i < count; i++) {
            worklist_segment *to =
                i % 2 ? top : half; /* alternate, as older entries lead to more */
            to->items[to->count++] = top->items[i];
        }
    }
    if (!shared_work_try_lock(&h->shared)) return;
    shared_work_push(m, &top->next);
    shared_work_unlock(&h->shared);
}

/* A two-stage pipeline. An entry first waits for its mark bit, so that the memory of a marked
 * object is never fetched, and then for its object. Objects that were allocated together tend to
 * refer to each other, so if many targets have lately been just below or above their containers,
 * the lines on that side are fetched too. */
typedef struct prefetch_queue {
    void *candidates[TEST_DELAY], *objects[PREFETCH_DEPTH];
    size_t head, fetched; /* of `objects` */
    size_t tested, tail;  /* of `candidates` */
    bool fetch_below, fetch_above;
} prefetch_queue;

typedef struct mark_progress {
    size_t bytes, clusters, below, above;
    ptrdiff_t work_left;
} mark_progress;

static inline void prefetch_side_table(const void *object) {
    const side_table *table = side_table_of(inside(object));
    if (!table) return;
    __builtin_prefetch(&table->tags[block_in_side_table(inside(object))]);
    __builtin_prefetch(&table->mark[word_in_side_table(inside(object)) / 64], 1);
}

static inline void prefetch_cluster(const prefetch_queue *queue, const char *object) {
    const cay_word_ *header = header_of(object);
    __builtin_prefetch(header);
    __builtin_prefetch(object + 2 * WORD_BYTES);
    for (size_t offset = LINE_BYTES; queue->fetch_below && offset <= NEAR_BYTES;
         offset += LINE_BYTES)
        __builtin_prefetch((const char *)header - offset);
    for (size_t offset = LINE_BYTES; queue->fetch_above && offset <= NEAR_BYTES;
         offset += LINE_BYTES)
        __builtin_prefetch(object + offset);
}

/* Marks an object, and at once all that it leads to within NEAR_BYTES in its block. These need no
 * tag, no trip through the queue, and only one write to each word of the bitmap. */
[[gnu::always_inline]] static inline void mark_cluster(marker *m, void *origin, bool contended,
                                                       bool resolving, mark_progress *progress) {
    const uintptr_t first = (uintptr_t)header_of(origin), base = first - first % BLOCK_BYTES;
    const uintptr_t low = first - min_u64(first - base, NEAR_BYTES) + WORD_BYTES;
    const uintptr_t span = min_u64(first + NEAR_BYTES, base + BLOCK_BYTES) + WORD_BYTES - low;
    uint64_t *const marks =
        &side_table_of((void *)base)->mark[word_in_side_table((void *)base) / 64];
    void *near[NEAR_OBJECTS], **near_top = near, *object = origin;
    size_t index = word_in_block((void *)first) / 64;
    uint64_t known = load_relaxed(&marks[index]), bits = known;
    for (;; object = *--near_top) {
        size_t word = word_in_block(header_of(object));
        if (word / 64 != index) {
            if (bits != known) bitmap_or_word(&marks[index], bits, contended);
            index = word / 64;
            bits = known = load_relaxed(&marks[index]);
        }
        progress->work_left--;
        if (!(bits >> word % 64 & 1)) {
            uint64_t header = load_relaxed(header_of(object));
            size_t words = header_bytes(header) / WORD_BYTES;
            progress->bytes += words * WORD_BYTES;
            if (likely(word % 64 + words <= 64)) {
                bits |= bits_mask(word % 64, words);
            } else {
                bits |= UINT64_C(1) << word % 64;
                bitmap_set(marks, word, bits_for(words * WORD_BYTES), contended);
            }
            size_t count = header_references(header);
            if (unlikely(resolving || count > NEAR_OBJECTS - (size_t)(near_top - near) ||
                         header_shape(header) == CAY_SHAPE_SPECIAL_)) {
                bitmap_or_word(&marks[index], bits, contended); /* an entry may ask about it */
                progress->work_left -= (ptrdiff_t)scan(m, object, header, resolving);
                count = 0;
            }
            for (size_t i = 0; i < count; i++) {
                void *target = load_acquire(&object_slots(object)[i]);
                if (!is_object(target)) continue;
                if ((uintptr_t)target - low < span)
                    *near_top++ = target;
                else
                    push(m, target);
            }
        }
        if (near_top == near) break;
    }
    if (bits != known) bitmap_or_word(&marks[index], bits, contended);
    progress->clusters++;
    progress->below += object < origin;
    progress->above += object > origin;
}

/* Marks about `work` objects, and adds to *traced_bytes. Returns false if none are left. */
[[gnu::always_inline]] static inline bool
mark_some(marker *m, prefetch_queue *queue, ptrdiff_t work, bool contended, size_t *traced_bytes) {
    const bool resolving = m->is_owner && m->heap->cycle.phase == GC_EPHEMERONS;
    mark_progress progress = {.work_left = work};
    size_t head = queue->head, tested = queue->tested, tail = queue->tail;
    while (progress.work_left > 0) {
        void *entry = tail - tested < TEST_DELAY ? worklist_pop(&m->stack, m->segments) : nullptr;
        if (unlikely((uintptr_t)entry & RANGE)) {
            progress.work_left -= (ptrdiff_t)scan_range(m, entry) / 8 + 1;
        } else if (entry) {
            prefetch_side_table(entry);
            queue->candidates[tail++ % TEST_DELAY] = entry;
        } else if (tested != tail && queue->fetched - head < PREFETCH_DEPTH) {
            entry = queue->candidates[tested++ % TEST_DELAY];
            if (!tag_is(tag_of(entry), m->condemned)) {
                mark_if_frozen(m, entry);
                verify_note_if_foreign(m->heap, entry);
                progress.work_left--;
            } else if (object_is_marked(entry)) {
                progress.work_left--;
            } else {
                prefetch_cluster(queue, entry);
                queue->objects[queue->fetched++ % PREFETCH_DEPTH] = entry;
            }
        } else if (head != queue->fetched) {
            mark_cluster(m, queue->objects[head++ % PREFETCH_DEPTH], contended, resolving,
                         &progress);
        } else {
            break;
        }
    }
    queue->head = head;
    queue->tested = tested;
    queue->tail = tail;
    queue->fetch_below = progress.below > progress.clusters / 4;
    queue->fetch_above = progress.above > progress.clusters / 4;
    *traced_bytes += progress.bytes;
    return progress.work_left <= 0;
}

void mark_drain(marker *m, uint64_t deadline) {
    heap *h = m->heap;
    prefetch_queue queue = {0};
    size_t traced = 0;
    uint64_t start = cay_now(), now = start;
    ptrdiff_t work = h->debug & DEBUG_INTERLEAVE ? 4 : ENTRIES_PER_CLOCK_READ;
    for (bool more = true; more;) {
        /* Only the owner requests the first GC worker, so without one it has the bits to itself. */
        bool alone = m->is_owner && !shared_work_has_worker(&h->shared);
        more = alone ? mark_some(m, &queue, work, false, &traced)
                     : mark_some(m, &queue, work, true, &traced);
        now = cay_now();
        if (now >= deadline) break;
        share_work(m);
    }
    while (queue.tail != queue.tested) push(m, queue.candidates[--queue.tail % TEST_DELAY]);
    while (queue.fetched != queue.head) push(m, queue.objects[--queue.fetched % PREFETCH_DEPTH]);
    fetch_add(&h->shared.traced_bytes, traced);
    fetch_add(&h->shared.tracing_time, now - start);
    if (!m->is_owner) fetch_add(&h->shared.worker_traced_bytes, traced);
}

bool mark_rescan_block(heap *h) {
    block *b = load_relaxed(&h->shared.rescan);
    if (!b) return false;
    store_relaxed(&h->shared.rescan, b->next_revisit);
    fetch_and(&b->flags, ~(uint32_t)BLOCK_RESCAN);
    marker *m = &h->cycle.marker;
    for (walk w = walk_begin(b, block_marks(b)); walk_next(&w);) {
        if (b->large && !m->stack && !worklist_grow(&m->stack, m->segments)) {
            push_slots(m, object_slots(w.object), header_references(w.header));
            if (h->cycle.phase == GC_EPHEMERONS) weak_key_marked(h, w.object);
        } else {
            scan(m, w.object, w.header, h->cycle.phase == GC_EPHEMERONS);
        }
    }
    return true;
}

void mark_hand_over(heap *h) {
    marker *m = &h->cycle.marker;
    if (!h->use_gc_workers || h->cycle.phase != GC_MARKING) return;
    if (!worklist_is_empty(m->stack) && shared_work_try_lock(&h->shared)) {
        shared_work_push(m, &m->stack);
        shared_work_unlock(&h->shared);
    }
    if (load_relaxed(&h->shared.segment_count)) shared_work_request_worker(h);
}

/* Keeps those of `count` entries that are ranges or unmarked condemned objects, and returns how
 * many those are. It has no branch on the mark bits, so that their loads overlap. */
static inline size_t keep_unmarked(const marker *m, void **entries, size_t count) {
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        void *entry = entries[kept_count] = entries[i];
        if (unlikely((uintptr_t)entry & RANGE))
            kept_count++;
        else if (likely(tag_is(tag_of(entry), m->condemned)))
            kept_count += !object_is_marked(entry);
        else
            mark_if_frozen(m, entry);
    }
    return kept_count;
}

void mark_drop_marked(const marker *m) {
    m->stack->count = keep_unmarked(m, m->stack->items, m->stack->count);
}

/* Stores alone never reach a slice, so the log must not grow without end. */
[[gnu::noinline]] static void flush_log(heap *h) {
    marker *m = &h->cycle.marker;
    /* A GC worker that is running has the mark bits in its cache. */
    if (!load_relaxed(&h->shared.busy_worker_count) ||
        load_relaxed(&h->shared.segment_count) >= BACKLOG_SEGMENTS) {
        mark_drop_marked(m);
        if (m->stack->count < WORKLIST_SEGMENT_CAPACITY / 2) return;
    }
    if (load_relaxed(&h->shared.segment_count) < BACKLOG_SEGMENTS) mark_hand_over(h);
    if (m->stack) mark_drain(m, 0);
}

void mark_log(heap *h, void *object) {
    marker *m = &h->cycle.marker;
    if (unlikely(m->stack && m->stack->count == WORKLIST_SEGMENT_CAPACITY)) flush_log(h);
    push(m, object);
}
