/* A FIFO of bytes in malloc memory, so that buffered requests do not make a shard evict keys. It
 * is a resource, and NULL is the empty queue. Each change returns the queue to use from then on. */
#ifndef CACHE_BYTE_QUEUE_H
#define CACHE_BYTE_QUEUE_H

#include "protocol.h"

/* Valid until the next change. */
slice byte_queue_peek(const cay_resource *queue);

/* Returns NULL, and leaves `queue` as it was, if malloc fails. */
[[nodiscard]] cay_resource *byte_queue_append(cay_resource *queue, slice bytes);

/* Drops `length` bytes from the front, or all if there are fewer. An emptied queue is freed. */
[[nodiscard]] cay_resource *byte_queue_consume(cay_resource *queue, size_t length);

#endif
