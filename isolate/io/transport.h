/* The layers under a stream: its channel and, optionally, a filter with buffers of encoded bytes.
 *
 * No function here waits or runs a user's callback. Errors set the detail. */
#ifndef ISOLATE_IO_TRANSPORT_H
#define ISOLATE_IO_TRANSPORT_H

#include "isolate/io/channel.h"
#include "isolate/io/stream_buffers.h"

constexpr int MAX_WRITE_SEGMENTS = 64;

struct cay_transport {
    const cay_filter *filter;
    void *state;
    const io_channel *channel; /* of the stream that has it */
    read_buffer input;         /* what the stream had read before the filter was set */
    write_queue output;        /* bytes are encoded only while this is empty */
    size_t max_output_length;

    void (*established)(cay_stream, void *context);
    uint64_t handshake_deadline;
    bool is_handshaking;
    bool is_input_drained; /* a short read has shown that another system call would be wasted */
    bool is_input_ended;   /* the channel has returned the end of its input */
    bool is_output_ended;  /* the filter's `end` has run */
    /* What the filter returned together with its last bytes. The next read returns it. */
    task_result read_result;
};

/* Accepts nullptr. Any thread, once `output` holds no objects. */
void transport_free(cay_transport *);

/* Clears `is_handshaking` when the handshake completes. */
[[nodiscard]] cay_status transport_handshake(cay_transport *);

/* In the next three, `transport` is nullptr for a stream with no filter. */

/* `*length` is 0 if no byte is available, and after an error or CAY_END_OF_STREAM. */
[[nodiscard]] cay_status transport_read(cay_transport *transport, const io_channel *, char *bytes,
                                        size_t capacity, size_t *length);

/* Writes a prefix of the segments, none of which is empty, and returns its length in `*length`. */
[[nodiscard]] cay_status transport_write(cay_transport *transport, const io_channel *,
                                         const struct iovec *segments, int segment_count,
                                         size_t *length);

/* Writes a prefix of the queue, whose first chunk is not a file. `*is_blocked` tells whether the
 * descriptor accepted less than it was offered. */
[[nodiscard]] cay_status transport_write_queue(cay_transport *transport, const io_channel *,
                                               write_queue *, bool *is_blocked);

#endif
