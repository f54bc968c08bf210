/* Packs values into message images, and unpacks or discards them. An image's first word gives its
 * form:
 *
 *   IMAGE_IMMEDIATE   the second word is the value
 *   IMAGE_FROZEN      the second word is a frozen object
 *   a header          objects back to back, the root first; a reference is an offset from the
 *                     start, or the address of a frozen object, which exceeds the image's size
 *   anything else     a heap fragment; the second word lists the frozen objects that it refers to
 *
 * Each pointer to a frozen object carries one reference to its area. */
#include "ports/message/message.h"

#include "heap/allocate.h"
#include "heap/frozen/frozen.h"
#include "heap/mistakes/quarantine.h"
#include "ports/message/copier.h"

enum { IMAGE_IMMEDIATE = 0, IMAGE_FROZEN = 8 };
enum { MIN_SCRATCH_BYTES = 256, SCRATCH_GROWTH_FACTOR = 8 };

static inline void init_message(pending_message *message) {
    message->transfers = nullptr;
    message->allocation = nullptr;
    message->has_attachments = false;
}

static void free_attachments(pending_message *message) {
    if (message->has_attachments) vector_free(&message->attachments);
    message->has_attachments = false;
}

static void set_small_image(pending_message *message, uint64_t first_word, const void *second_word,
                            size_t charged_bytes) {
    message->small_image[0] = first_word;
    message->small_image[1] = (uintptr_t)second_word;
    message->image = message->small_image;
    message->size = 2 * (size_t)WORD_BYTES;
    message->charged_bytes = charged_bytes;
}

static void set_fragment(pending_message *message, heap_fragment *fragment,
                         const worklist_segment *frozen_objects) {
    set_small_image(message, (uintptr_t)fragment, frozen_objects,
                    fragment->block_count * BLOCK_BYTES + fragment->native_bytes);
}

static void free_flat_resources(const char *image, size_t size) {
    for (size_t offset = 0; offset < size;) {
        const resource_object *resource = (const void *)(image + offset + WORD_BYTES);
        uint64_t header = *header_of(resource);
        if (header_is_resource(header) && resource->handle) resource_handle_free(resource->handle);
        offset += header_bytes(header);
    }
}

typedef void frozen_visitor(heap *, const void *object);

static void visit_flat_frozen(heap *owner, const char *image, size_t size, frozen_visitor *visit) {
    for (size_t offset = 0; offset < size;) {
        void *const *slots = object_slots(image + offset + WORD_BYTES);
        for (size_t i = 0, count = header_references(*header_of(slots)); i < count; i++)
            if (is_object(slots[i]) && (uintptr_t)slots[i] > size) visit(owner, slots[i]);
        offset += header_bytes(*header_of(slots));
    }
}

static void visit_listed_frozen(heap *owner, const worklist_segment *list, frozen_visitor *visit) {
    for (; list; list = list->next)
        for (size_t i = 0; i < list->count; i++) visit(owner, list->items[i]);
}

static void release_frozen(heap *, const void *object) { frozen_release(object); }

/* The heap's scratch memory is an image of `bytes`, then a log page for as many bare headers. */
static bool grow_scratch(heap_scratch *scratch) {
    size_t bytes = scratch->bytes ? scratch->bytes * SCRATCH_GROWTH_FACTOR : MIN_SCRATCH_BYTES;
    void *memory = malloc(bytes + sizeof(log_page) + bytes / WORD_BYTES * sizeof(log_entry));
    if (!memory) return false;
    free(scratch->memory);
    *scratch = (heap_scratch){memory, bytes};
    return true;
}

/* Field by field, because zeroing the struct first is measurable for a small message. */
static inline void init_copier(copier *self, heap *sender, const heap_scratch *scratch,
                               heap_fragment *fragment, pending_message *message) {
    char *image = scratch->memory;
    log_page *page = (log_page *)(void *)(image + scratch->bytes);
    *page = (log_page){};
    init_message(message);
    self->heap = sender;
    self->message = message;
    self->fragment = fragment;
    self->top = fragment ? nullptr : image;
    self->limit = fragment ? nullptr : image + scratch->bytes;
    self->bias = (uintptr_t)self->top;
    self->first_page = self->last_page = page;
    self->log_top = page->entries;
    self->log_limit = page->entries + scratch->bytes / WORD_BYTES;
    self->shared_slots = self->frozen_objects = nullptr;
    self->native_bytes = self->salt = 0;
    self->has_frozen_objects = false;
}

static inline cay_status pack_flat(heap *sender, const heap_scratch *scratch, const void *value,
                                   pending_message *message) {
    copier copy;
    init_copier(&copy, sender, scratch, nullptr, message);
    void *root;
    cay_status status = copier_run(&copy, value, &root);
    size_t size = (size_t)(copy.top - (char *)scratch->memory);
    if (unlikely(status)) {
        free_flat_resources(scratch->memory, size);
        free_attachments(message);
        return status;
    }
    if (unlikely(copy.has_frozen_objects))
        visit_flat_frozen(sender, scratch->memory, size, frozen_share);
    message->image = scratch->memory;
    message->size = size;
    message->charged_bytes = size + copy.native_bytes;
    return CAY_OK;
}

cay_status message_reject(const heap *sender, const void *value) {
    quarantine_check_pointer(value);
    const char *problem = !sender         ? "cannot be sent by a thread that is not an isolate"
                          : tag_of(value) ? "is in another heap"
                                          : "is not a managed object";
    error_set(CAY_INVALID,
              "the message (%p) %s; it must be NULL, an immediate value, a frozen object or an "
              "object of the sender's heap",
              value, problem);
    return CAY_INVALID;
}

cay_status message_pack_small(heap *sender, const void *value, pending_message *message) {
    if (is_immediate(value)) {
        init_message(message);
        set_small_image(message, IMAGE_IMMEDIATE, value, 2 * (size_t)WORD_BYTES);
        return CAY_OK;
    }
    if (unlikely(!sender || !heap_owns_tag(sender, tag_of(value)))) {
        if (!is_frozen_object(value)) return message_reject(sender, value);
        frozen_share(sender, value);
        init_message(message);
        set_small_image(message, IMAGE_FROZEN, value, 2 * (size_t)WORD_BYTES);
        return CAY_OK;
    }
    heap_scratch *scratch = heap_get_scratch(sender);
    for (;;) {
        cay_status status =
            likely(scratch->memory) ? pack_flat(sender, scratch, value, message) : CAY_FULL;
        if (likely(status != CAY_FULL) || scratch->bytes >= FLAT_MESSAGE_MAX_BYTES) return status;
        if (!grow_scratch(scratch)) return copier_report_no_memory();
    }
}

cay_status message_pack_large(heap *sender, const void *value, size_t max_bytes,
                              pending_message *message) {
    heap_fragment *fragment = fragment_create();
    if (!fragment) return copier_report_no_memory();
    copier copy;
    init_copier(&copy, sender, heap_get_scratch(sender), fragment, message);
    copy.max_bytes = max_bytes;
    cay_status status = copier_run(&copy, value, &fragment->root);
    fragment_seal(fragment, copy.top);
    if (status) {
        fragment_discard(fragment);
        copier_free_worklist(copy.frozen_objects);
        free_attachments(message);
        message->charged_bytes = copy.max_bytes;
        return status;
    }
    fragment->native_bytes = copy.native_bytes;
    visit_listed_frozen(sender, copy.frozen_objects, frozen_share);
    set_fragment(message, fragment, copy.frozen_objects);
    return CAY_OK;
}

cay_status message_pack(heap *sender, const void *value, pending_message *message) {
    cay_status status = message_pack_small(sender, value, message);
    return unlikely(status == CAY_FULL) ? message_pack_large(sender, value, SIZE_MAX, message)
                                        : status;
}

cay_status message_pack_bytes(const void *bytes, size_t length, pending_message *message) {
    init_message(message);
    if (length > CAY_MAX_LENGTH)
        return error_set(CAY_INVALID, "cay_post_bytes: `size` (%zu) exceeds CAY_MAX_LENGTH",
                         length);
    uint64_t header = (uint64_t)length << CAY_LENGTH_SHIFT_ | CAY_SHAPE_BYTES_;
    size_t size = header_bytes(header);
    char *memory = nullptr;
    if (size <= FLAT_MESSAGE_MAX_BYTES) {
        message->image = message->allocation = memory = malloc(size);
        message->size = message->charged_bytes = size;
    } else {
        heap_fragment *fragment = fragment_create();
        char *top = nullptr, *limit = nullptr;
        if (fragment) memory = fragment_refill(fragment, &top, &limit, size);
        if (memory) {
            fragment->root = memory + WORD_BYTES;
            set_fragment(message, fragment, nullptr);
        } else if (fragment) {
            fragment_discard(fragment);
        }
    }
    if (!memory) return copier_report_no_memory();
    *(cay_word_ *)(void *)memory = header;
    if (length) memcpy(memory + WORD_BYTES, bytes, length);
    return CAY_OK;
}

cay_status message_pack_buffer(void *data, size_t length, cay_destroy_fn destroy, void *context,
                               pending_message *message) {
    init_message(message);
    if (length > SIZE_MAX / 4)
        return error_set(CAY_INVALID, "cay_post_buffer: `size` (%zu) is too large", length);
    resource_object buffer = {
        .handle = resource_handle_create((cay_claim){0, data, length, destroy, context, false})};
    if (!buffer.handle) return copier_report_no_memory();
    message->small_image[0] = resource_header(TYPE_BUFFER);
    memcpy(&message->small_image[1], &buffer, sizeof buffer);
    message->image = message->small_image;
    message->size = sizeof message->small_image;
    message->charged_bytes = message->size + length;
    return CAY_OK;
}

void message_commit_slow(pending_message *message) {
    for (resource_handle *handle = message->transfers, *next; handle; handle = next) {
        next = handle->next_transfer;
        resource_handle_detach(heap_current(), handle->object);
    }
    free(message->allocation);
    free_attachments(message);
}

void message_abandon(pending_message *message) {
    /* A posted buffer is still the caller's. */
    if (message->image == message->small_image &&
        message->small_image[0] == resource_header(TYPE_BUFFER))
        ((resource_handle *)(uintptr_t)message->small_image[1])->claim->destroy = nullptr;
    message_discard(message->image, message->size);
    free(message->allocation);
    free_attachments(message);
}

static void discard_frozen_list(worklist_segment *frozen_objects) {
    visit_listed_frozen(nullptr, frozen_objects, release_frozen);
    copier_free_worklist(frozen_objects);
}

void message_discard(const void *image, size_t size) {
    const cay_word_ *words = image;
    if (header_shape(words[0])) {
        free_flat_resources(image, size);
        visit_flat_frozen(nullptr, image, size, release_frozen);
    } else if (words[0] == IMAGE_FROZEN) {
        frozen_release((void *)(uintptr_t)words[1]);
    } else if (words[0] != IMAGE_IMMEDIATE) {
        fragment_discard((heap_fragment *)(uintptr_t)words[0]);
        discard_frozen_list((worklist_segment *)(uintptr_t)words[1]);
    }
}

static cay_status report_frozen_not_adopted(void) {
    return error_set(CAY_NO_MEMORY, "cannot allocate a reference to a message's frozen graph");
}

static inline cay_status unpack_flat(heap *receiver, const char *image, size_t size, void **value) {
    char *memory = allocate_small(receiver, size);
    if (unlikely(!memory)) {
        message_discard(image, size);
        return CAY_NO_MEMORY;
    }
    copy_words(memory, image, size);
    bool has_resources = false, has_frozen_objects = false;
    cay_status status = CAY_OK;
    for (size_t offset = 0; offset < size;) {
        void **slots = object_slots(memory + offset + WORD_BYTES);
        void *const *references = object_slots(image + offset + WORD_BYTES);
        uint64_t header = *header_of(references);
        for (size_t i = 0, count = header_references(header); i < count; i++) {
            if (!is_object(references[i])) continue;
            if (likely((uintptr_t)references[i] <= size)) {
                slots[i] = memory + (uintptr_t)references[i];
            } else if (frozen_adopt(receiver, references[i])) {
                has_frozen_objects = true;
            } else {
                slots[i] = nullptr;
                status = report_frozen_not_adopted();
            }
        }
        if (unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_) && header_is_resource(header) &&
            ((resource_object *)slots)->handle) {
            resource_handle_attach(receiver, (resource_object *)slots);
            has_resources = true;
        }
        offset += header_bytes(header);
    }
    if (unlikely(status)) return status;
    void *root = memory + WORD_BYTES;
    if (unlikely(has_frozen_objects)) frozen_keep_pace(receiver);
    if (unlikely(has_resources) &&
        !allocate_or_reclaim(receiver, 0, false, allocate_room, &(size_t){0}))
        return error_set(CAY_NO_MEMORY, "a message's resources do not fit the limit of %zu bytes",
                         heap_get_limit(receiver));
    *value = root;
    return CAY_OK;
}

[[gnu::noinline]] static cay_status unpack_fragment(heap *receiver, heap_fragment *fragment,
                                                    worklist_segment *frozen_objects,
                                                    void **value) {
    if (frozen_objects) frozen_keep_pace(receiver);
    void *root = fragment_adopt(receiver, fragment);
    if (!root) {
        discard_frozen_list(frozen_objects);
        return CAY_NO_MEMORY;
    }
    bool is_adopted = true;
    for (const worklist_segment *segment = frozen_objects; segment; segment = segment->next)
        for (size_t i = 0; i < segment->count; i++)
            is_adopted &= frozen_adopt(receiver, segment->items[i]);
    copier_free_worklist(frozen_objects);
    if (!is_adopted) return report_frozen_not_adopted();
    *value = root;
    return CAY_OK;
}

cay_status message_unpack(heap *receiver, const void *image, size_t size, void **value) {
    const cay_word_ *words = image;
    if (likely(header_shape(words[0]))) return unpack_flat(receiver, image, size, value);
    void *second_word = (void *)(uintptr_t)words[1];
    if (words[0] == IMAGE_FROZEN) {
        frozen_keep_pace(receiver);
        if (!frozen_adopt(receiver, second_word)) return report_frozen_not_adopted();
    } else if (words[0] != IMAGE_IMMEDIATE) {
        return unpack_fragment(receiver, (heap_fragment *)(uintptr_t)words[0], second_word, value);
    }
    *value = second_word;
    return CAY_OK;
}
