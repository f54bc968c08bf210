/* The message copier's loop: an inline path for plain objects, and a slow path for the rest. */
#include "ports/message/copier.h"

#include "base/arithmetic.h"
#include "base/pointer_index.h"
#include "base/shared_thread.h"
#include "heap/frozen/range.h"
#include "heap/memory/block_allocator.h"
#include "heap/objects/map.h"
#include "heap/objects/object_path.h"
#include "heap/type.h"
#include <cay/call.h>

enum {
    MAX_LINEAR_SEARCH_ENTRIES = 32,
    PREFETCH_DISTANCE = 8,
    MIN_BLOCKS_FOR_HUGE_LOG = 64,
    /* Larger copies take longer than a time slice. */
    MAX_BYTES_ON_SHARED_THREAD = 256 << 10,
    /* A smaller buffer is charged for each reference, which costs about as much to track. */
    MIN_SHARED_BUFFER_BYTES = 256
};

uint32_t message_request_type;

cay_status copier_report_no_memory(void) {
    return error_set(CAY_NO_MEMORY, "cannot allocate memory for the copy of a message");
}

void copier_free_worklist(worklist_segment *worklist) {
    segment_cache cache = {};
    segment_cache_release_all(&cache, worklist);
    segment_cache_clear(&cache);
}

static cay_status push_item(worklist_segment **worklist, void *item) {
    return worklist_push(worklist, &(segment_cache){}, item) ? CAY_OK : copier_report_no_memory();
}

static void *get_copy(const log_entry *entry) {
    return (void *)(entry->copy & ~(uintptr_t)LOG_LEAF);
}

static const log_entry *get_page_end(const copier *self, const log_page *page) {
    return page == self->last_page ? self->log_top : page->end;
}

static uint64_t *get_seen_word(const void *address) {
    return &side_table_of(address)->seen[word_in_side_table(address) / 64];
}

static cay_status add_log_page(copier *self) {
    if (!self->fragment) return CAY_FULL;
    list_node blocks;
    list_init(&blocks);
    block_request request = {.huge = self->fragment->block_count > MIN_BLOCKS_FOR_HUGE_LOG};
    if (!block_allocator_acquire(&request, 1, &blocks)) return copier_report_no_memory();
    log_page *page = (log_page *)(void *)block_in(blocks.next)->base;
    *page = (log_page){};
    self->last_page->next = page;
    self->last_page->end = self->log_top;
    self->last_page = page;
    self->log_top = page->entries;
    self->log_limit = page->entries + (BLOCK_BYTES - sizeof *page) / sizeof(log_entry);
    return CAY_OK;
}

static cay_status allocate_copy(copier *self, size_t bytes, char **memory) {
    if (bytes <= (uintptr_t)self->limit - (uintptr_t)self->top) {
        *memory = self->top;
        self->top += bytes;
        return CAY_OK;
    }
    if (!self->fragment) return CAY_FULL;
    size_t total_bytes = self->fragment->object_bytes + bytes;
    if (total_bytes > self->max_bytes) {
        self->max_bytes = total_bytes;
        return CAY_FULL;
    }
    if (total_bytes > MAX_BYTES_ON_SHARED_THREAD) shared_thread_leave();
    *memory = fragment_refill(self->fragment, &self->top, &self->limit, bytes);
    return *memory ? CAY_OK : copier_report_no_memory();
}

/* All copies of one object would otherwise have the same identity hash, and collide in a map that
 * holds them. So a message rotates every hash in it by one amount, which its maps record. */
static uint32_t get_salt(copier *self) {
    if (!self->salt) self->salt = (uint32_t)(heap_random(self->heap) % (HASH_VALUES - 1)) + 1;
    return self->salt;
}

/* Returns nullptr if the object can be sent. */
static const char *describe_unsendable(const void *object, uint64_t header) {
    if (header_type(header) == TYPE_WEAK) return "is a weak reference";
    if (header_type(header) == TYPE_WEAK_MAP) return "is a weak map";
    if (!header_is_resource(header)) return nullptr;
    const resource_object *resource = object;
    if (resource->disposed) return "has been disposed";
    return resource->handle && resource->handle->claim->thread_bound
               ? "is a resource that is bound to its thread"
               : nullptr;
}

static cay_status reject_object(const copier *self, const void *object, const char *problem) {
    if (self->log_top == self->first_page->entries)
        return error_set(CAY_UNSENDABLE, "the message %s", problem);
    const void *root = self->first_page->entries[0].source;
    error_path path = object_path_find(self->heap, root, object);
    return error_set(CAY_UNSENDABLE, "%s%s %s", type_name_of(root), error_path_get_text(&path),
                     problem);
}

static cay_status add_attachment(copier *self, message_attachment attachment) {
    pending_message *message = self->message;
    if (!message->has_attachments) message->attachments = VECTOR_IN(message->inline_attachments);
    message->has_attachments = true;
    return vector_append(&message->attachments, &attachment, sizeof attachment)
               ? CAY_OK
               : copier_report_no_memory();
}

static cay_status share_resource(copier *self, resource_object *copy, uint64_t header) {
    resource_handle *source = copy->handle;
    if (!source) return CAY_OK;
    cay_claim *claim = source->claim;
    copy->handle = resource_handle_share(claim);
    if (!copy->handle) return copier_report_no_memory();
    self->native_bytes += claim->bytes;
    if (self->fragment) {
        copy->handle->object = copy;
        list_append(&self->fragment->resource_handles, &copy->handle->all);
    }
    if (header_type(header) == TYPE_BUFFER && !copy->frozen) {
        source->next_transfer = self->message->transfers;
        self->message->transfers = source;
        return CAY_OK;
    }
    if (claim->bytes < MIN_SHARED_BUFFER_BYTES) return CAY_OK;
    return add_attachment(self, (message_attachment){.shared = claim, .bytes = claim->bytes});
}

/* For a slot whose target has been copied already. */
static cay_status forward_slot(copier *self, void **slot) {
    if (self->first_page != self->last_page ||
        self->log_top - self->first_page->entries > MAX_LINEAR_SEARCH_ENTRIES)
        return push_item(&self->shared_slots, slot);
    const log_entry *entry = self->first_page->entries;
    while (entry->source != *slot) entry++;
    *slot = (void *)((uintptr_t)get_copy(entry) - self->bias);
    return CAY_OK;
}

/* Replaces the source pointer in `slot`, whatever it points to. */
[[gnu::noinline]] static cay_status copy_target_slow(copier *self, void **slot) {
    const void *source = *slot;
    const cay_word_ *source_header = header_of(source);
    if (!is_object(source) || !heap_owns_tag(self->heap, tag_at(source_header))) {
        if (!is_frozen_object(source))
            return reject_object(self, source, "is not an object of the sender's heap");
        self->has_frozen_objects = true;
        return self->fragment ? push_item(&self->frozen_objects, *slot) : CAY_OK;
    }
    uint64_t *seen = get_seen_word(source_header);
    uint64_t bit = UINT64_C(1) << word_in_side_table(source_header) % 64;
    if (*seen & bit) return forward_slot(self, slot);

    uint64_t header = *source_header & ~(uint64_t)HEADER_AGED;
    const char *problem = describe_unsendable(source, header);
    if (problem) return reject_object(self, source, problem);
    char *memory = nullptr;
    cay_status status = self->log_top == self->log_limit ? add_log_page(self) : CAY_OK;
    if (!status) status = allocate_copy(self, header_bytes(header), &memory);
    if (!memory) return status;

    copy_words(memory, source_header, header_bytes(header));
    void *copy = memory + WORD_BYTES;
    if (header_hash(header))
        header = header_with_hash(header, hash_rotate(header_hash(header), get_salt(self)));
    *header_of(copy) = header;
    *seen |= bit;
    *self->log_top++ = (log_entry){source, (uintptr_t)copy};
    *slot = (void *)((uintptr_t)copy - self->bias);

    unsigned type = header_type(header);
    if (header_is_resource(header)) return share_resource(self, copy, header);
    if (type == TYPE_MAP) {
        map_rotate_for_message(copy, get_salt(self));
    } else if (type && type == load_relaxed(&message_request_type)) {
        return add_attachment(self, (message_attachment){.reply = ((cay_request *)copy)->reply});
    }
    return CAY_OK;
}

/* The copier's hot fields, in a local variable that the stores of a copy cannot alias. */
typedef struct copy_cursor {
    char *top;
    log_entry *log_top;
    uintptr_t block; /* the last source block, whose owner has been checked */
    uint64_t *seen;  /* its bitmap */
} copy_cursor;

/* Returns false, having copied nothing, if the object needs copy_target_slow. */
[[gnu::always_inline]] static inline bool copy_target(const copier *self, copy_cursor *cursor,
                                                      void **slot) {
    const void *source = *slot;
    const cay_word_ *source_header = header_of(source);
    /* The mask also catches a misaligned pointer. */
    if (((uintptr_t)source_header & ~(uintptr_t)(BLOCK_BYTES - WORD_BYTES)) != cursor->block) {
        if (unlikely(!is_object(source) || !heap_owns_tag(self->heap, tag_at(source_header))))
            return false;
        cursor->block = (uintptr_t)source_header & ~(uintptr_t)(BLOCK_BYTES - 1);
        cursor->seen = get_seen_word((const void *)cursor->block);
    }
    size_t word = word_in_block(source_header);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the first block never matches */
    uint64_t seen = cursor->seen[word / 64], bit = UINT64_C(1) << word % 64;
    uint64_t header = *source_header & ~(uint64_t)HEADER_AGED;
    if (unlikely(seen & bit || header_hash(header))) return false;
    if (header_shape(header) < CAY_SHAPE_ARRAY_ &&
        unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_ ||
                 header_type(header) == load_relaxed(&message_request_type)))
        return false;
    size_t bytes = header_bytes(header);
    char *memory = cursor->top;
    if (unlikely(bytes > (uintptr_t)self->limit - (uintptr_t)memory ||
                 cursor->log_top == self->log_limit))
        return false;

    cursor->top = memory + bytes;
    cursor->seen[word / 64] = seen | bit;
    copy_words(memory, source_header, bytes);
    *(cay_word_ *)(void *)memory = header;
    uintptr_t copy = (uintptr_t)memory + WORD_BYTES;
    *cursor->log_top++ = (log_entry){source, copy | !header_references(header)};
    *slot = (void *)(copy - self->bias);
    return true;
}

static inline cay_status copy_reachable(copier *self, void **root) {
    /* No masked address equals BLOCK_BYTES - 1. */
    copy_cursor cursor = {self->top, self->log_top, .block = BLOCK_BYTES - 1};
    const log_page *page = self->first_page;
    const log_entry *entry = page->entries;
    void **slot = root, **slots_end = root + 1;
    for (;;) {
        for (; slot < slots_end; slot++) {
            if (slots_end - slot > PREFETCH_DISTANCE)
                __builtin_prefetch(inside(slot[PREFETCH_DISTANCE]));
            if (is_immediate(*slot) || likely(copy_target(self, &cursor, slot))) continue;
            self->top = cursor.top;
            self->log_top = cursor.log_top;
            cay_status status = copy_target_slow(self, slot);
            if (status) return status;
            cursor.top = self->top;
            cursor.log_top = self->log_top;
        }
        do {
            if (unlikely(entry == page->end)) {
                page = page->next;
                entry = page->entries;
            }
            if (entry == cursor.log_top) {
                self->top = cursor.top;
                self->log_top = cursor.log_top;
                return CAY_OK;
            }
        } while (entry++->copy & LOG_LEAF);
        slot = (void **)entry[-1].copy;
        slots_end = slot + header_references(*header_of(slot));
    }
}

[[gnu::noinline]] static cay_status forward_shared_slots(copier *self) {
    pointer_index sources = {};
    for (const worklist_segment *segment = self->shared_slots; segment; segment = segment->next)
        for (size_t i = 0; i < segment->count; i++)
            pointer_index_add(&sources, *(void **)segment->items[i]);
    void **copies = sources.failed ? nullptr : calloc(sources.count + 1, sizeof *copies);
    if (!copies) {
        pointer_index_free(&sources);
        return copier_report_no_memory();
    }
    for (const log_page *page = self->first_page; page; page = page->next) {
        for (const log_entry *entry = page->entries; entry < get_page_end(self, page); entry++) {
            uint32_t index = pointer_index_find(&sources, entry->source);
            if (index != POINTER_INDEX_ABSENT) copies[index] = get_copy(entry);
        }
    }
    for (const worklist_segment *segment = self->shared_slots; segment; segment = segment->next) {
        for (size_t i = 0; i < segment->count; i++) {
            void **slot = segment->items[i];
            *slot = (void *)((uintptr_t)copies[pointer_index_find(&sources, *slot)] - self->bias);
        }
    }
    free(copies);
    pointer_index_free(&sources);
    return CAY_OK;
}

/* Every set bit in a word of `seen` is this copier's, so whole words are cleared. */
static inline void clear_log(copier *self) {
    for (log_page *page = self->first_page, *next; page; page = next) {
        for (const log_entry *entry = page->entries, *end = get_page_end(self, page); entry < end;
             entry++)
            *get_seen_word(header_of(entry->source)) = 0;
        next = page->next;
        if (page != self->first_page) heap_release_scratch_block(self->heap, block_at(page));
    }
}

cay_status copier_run(copier *self, const void *root, void **copy) {
    *copy = (void *)root;
    cay_status status = copy_reachable(self, copy);
    if (unlikely(self->shared_slots)) {
        if (!status) status = forward_shared_slots(self);
        copier_free_worklist(self->shared_slots);
    }
    clear_log(self);
    return status;
}
