/* Resources: reference-counted native objects with a destructor, held by one heap or many. Buffers
 * are resources that hold bytes. */
#ifndef CAY_RESOURCE_H
#define CAY_RESOURCE_H

#include <cay/builtins.h>

CAY_BEGIN_DECLS

CAY_BUILTIN_(cay_resource, CAY_SHAPE_SPECIAL_, 3);
CAY_BUILTIN_(cay_buffer, CAY_SHAPE_SPECIAL_, 4);

/* Runs exactly once, on the thread that releases the last reference, which may be inside any call
 * that allocates. A holder releases its reference when it is disposed or collected, or when its
 * isolate ends (newest first). A destructor must not use managed objects; it may call cay_release
 * and cay_claim_release. */
typedef void (*cay_destroy_fn)(void *native);

typedef struct cay_resource_options {
    /* Native memory behind it. It hastens collection, and counts toward each holder's limit. */
    size_t bytes;
    /* It cannot be sent or claimed, so its destructor runs on this isolate's thread. */
    bool thread_bound;
} cay_resource_options;

/* Takes ownership of `native`: if the isolate fails here, it is destroyed. `destroy` and `options`
 * may be NULL. Sending the resource makes the receiver one more holder of the same object. */
CAY_API cay_resource *cay_resource_new(void *native, cay_destroy_fn destroy,
                                       const cay_resource_options *options);

/* A resource's native pointer, held as by cay_data. */
#define cay_native(resource) cay_native_(CAY_HELD_(resource))
CAY_API void *cay_native_(const void *resource);

/* Whether `value` is a resource with that destructor: a type check before cay_native. */
CAY_API bool cay_resource_has_destructor(const void *value, cay_destroy_fn destroy);

/* Releases a resource or buffer now. Doing so again does nothing. Any other use then fails the
 * isolate with CAY_DISPOSED, or fails the send. */
CAY_API void cay_dispose(void *resource);
CAY_API bool cay_is_disposed(const void *resource);

/* A buffer's bytes (cay_data, cay_length) never move. A send transfers it in constant time and
 * leaves the sender's empty; a failed send leaves it as it was. A new one is all zero. */
CAY_API cay_buffer *cay_buffer_new(size_t length);
CAY_API cay_buffer *cay_try_buffer_new(size_t length);

/* A buffer over the caller's own memory. `destroy(context)` runs at its last release. */
CAY_API cay_buffer *cay_buffer_wrap(void *data, size_t length, cay_destroy_fn destroy,
                                    void *context);

/* Releases the bytes now and leaves the buffer empty, as a send does. */
CAY_API void cay_buffer_clear(cay_buffer *buffer);

/* Promises that nobody writes to the buffer again. From then on a send shares it. */
CAY_API void cay_buffer_freeze(cay_buffer *buffer);
CAY_API bool cay_buffer_is_frozen(const cay_buffer *buffer);

/* A counted reference to a resource or buffer from outside any heap, for I/O in flight or a foreign
 * thread. It outlasts cay_dispose and the isolate. Release it once, from any thread. */
typedef struct cay_claim cay_claim;
CAY_API cay_claim *cay_claim_new(const void *resource);
CAY_API void cay_claim_release(cay_claim *claim);

CAY_END_DECLS

#endif
