/* Copying a value out of one heap and into another.
 *
 *   message_pack ──► pending message ──► its image is copied into a queue ──► message_commit
 *                          └───────────► the send is rejected ──────────────► message_abandon
 *
 * An image is 8 to FLAT_MESSAGE_MAX_BYTES bytes, a multiple of 8, and can be moved with memcpy to
 * any address aligned to 8. Each committed image is unpacked or discarded exactly once; the
 * receiver may do so before the sender has called message_commit. */
#ifndef PORTS_MESSAGE_MESSAGE_H
#define PORTS_MESSAGE_MESSAGE_H

#include "base/vector.h"
#include "heap/heap.h"
#include <cay/resource.h>

enum { FLAT_MESSAGE_MAX_BYTES = 16384 };

/* Something in a message that its destination tracks: native memory that other messages may share,
 * or a request. */
typedef struct message_attachment {
    const void *shared; /* identifies a frozen buffer or a resource; nullptr for a request */
    size_t bytes;       /* of `shared`, included in the message's charged_bytes */
    cay_port reply;     /* of a request */
    cay_port old_holder, new_holder; /* see call_begin_transfer */
} message_attachment;

/* Not to be moved: `image` may point into it. The sender must not allocate, collect or do idle work
 * until it has committed or abandoned the message. */
typedef struct pending_message {
    const void *image;
    size_t size;
    size_t charged_bytes; /* the memory that it holds, buffers included */

    uint64_t small_image[3];
    struct resource_handle *transfers; /* the sender's handles of the buffers to transfer */
    void *allocation;
    bool has_attachments; /* otherwise the two below are uninitialized */
    vector attachments;
    message_attachment inline_attachments[2];
} pending_message;

/* The type of cay_request, or 0 before the first call. */
extern uint32_t message_request_type;

static inline size_t message_count_attachments(const pending_message *message) {
    return message->has_attachments ? VECTOR_COUNT(&message->attachments, message_attachment) : 0;
}

static inline const message_attachment *message_get_attachment(const pending_message *message,
                                                               size_t index) {
    return &VECTOR_ITEMS(&message->attachments, message_attachment)[index];
}

/* Sets the error for a value that the heap, which may be nullptr, does not accept. Never CAY_OK. */
cay_status message_reject(const heap *sender, const void *value);

/* Only reads the heap; never collects or unwinds. `sender` is nullptr on a plain thread. Fails with
 * CAY_INVALID, CAY_NO_MEMORY, or CAY_UNSENDABLE and the path of fields. */
[[nodiscard]] cay_status message_pack(heap *sender, const void *value, pending_message *message);

/* The two halves of message_pack. The first returns CAY_FULL if the value needs a heap fragment.
 * The second returns CAY_FULL as soon as the copy would exceed `max_bytes`, with a lower bound of
 * its size in message->charged_bytes. Neither sets an error for CAY_FULL. */
[[nodiscard]] cay_status message_pack_small(heap *sender, const void *value,
                                            pending_message *message);
[[nodiscard]] cay_status message_pack_large(heap *sender, const void *value, size_t max_bytes,
                                            pending_message *message);

/* Any thread. These arrive as a cay_bytes and a cay_buffer. If the second fails or is abandoned,
 * the memory stays the caller's. */
[[nodiscard]] cay_status message_pack_bytes(const void *bytes, size_t length,
                                            pending_message *message);
[[nodiscard]] cay_status message_pack_buffer(void *data, size_t length, cay_destroy_fn destroy,
                                             void *context, pending_message *message);

/* Whether the message is an immediate value, which it then returns through *value. */
static inline bool message_is_immediate(const pending_message *message, void **value) {
    if (message->image != message->small_image || message->small_image[0]) return false;
    *value = (void *)(uintptr_t)message->small_image[1];
    return true;
}

void message_commit_slow(pending_message *message);

/* The image is queued: the sender's transferred buffers become empty. */
static inline void message_commit(pending_message *message) {
    if (unlikely(message->transfers || message->allocation || message->has_attachments))
        message_commit_slow(message);
}

/* The image was not queued: the sender keeps everything. */
void message_abandon(pending_message *message);

/* Builds the value in the current heap. It may collect, but never polls or unwinds, and always
 * consumes the image. CAY_NO_MEMORY means that it does not fit: the caller fails the isolate. */
[[nodiscard]] cay_status message_unpack(heap *receiver, const void *image, size_t size,
                                        void **value);

/* Any thread. It may run destructors. */
void message_discard(const void *image, size_t size);

#endif
