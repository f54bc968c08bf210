/* Moves a stream's bytes to and from its channel, through its filter if it has one. */
#include "isolate/io/transport.h"

#include "isolate/io/io_error.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

void transport_free(cay_transport *transport) {
    if (!transport) return;
    transport->filter->destroy(transport->state);
    read_buffer_clear(&transport->input);
    write_queue_clear(&transport->output);
    task_result_clear(&transport->read_result);
    free(transport);
}

static cay_status read_channel(const io_channel *channel, char *bytes, size_t capacity,
                               size_t *length) {
    ssize_t count = channel_read(channel, bytes, capacity);
    *length = count > 0 ? (size_t)count : 0;
    if (count > 0 || count == -EAGAIN) return CAY_OK;
    return count ? io_error((int)-count, "cannot read from descriptor %d", channel->fd)
                 : CAY_END_OF_STREAM;
}

static cay_status write_channel(const io_channel *channel, const struct iovec *segments,
                                int segment_count, size_t *length) {
    ssize_t count = channel_write(channel, segments, segment_count);
    *length = count > 0 ? (size_t)count : 0;
    if (count >= 0 || count == -EAGAIN) return CAY_OK;
    return io_error((int)-count, "cannot write to descriptor %d", channel->fd);
}

/* Called by the filter. */

cay_status cay_transport_read(cay_transport *transport, void *bytes, size_t capacity,
                              size_t *length) {
    *length = min_u64(transport->input.length, capacity);
    if (*length) {
        memcpy(bytes, read_buffer_get_span(&transport->input).bytes, *length);
        read_buffer_consume(&transport->input, *length);
        return CAY_OK;
    }
    if (!capacity || transport->is_input_drained) return CAY_OK;
    cay_status status = read_channel(transport->channel, bytes, capacity, length);
    if (!status) transport->is_input_drained = *length < capacity;
    if (status != CAY_END_OF_STREAM) return status;
    transport->is_input_ended = true;
    return error_set(status, "the peer of descriptor %d ended its output", transport->channel->fd);
}

cay_status cay_transport_write(cay_transport *transport, const void *bytes, size_t length) {
    size_t written = 0, queued = transport->output.length;
    if (!length) return CAY_OK;
    if (queued > transport->max_output_length)
        return error_set(CAY_FULL, "the peer has not read %zu bytes of the filter's output",
                         queued);
    if (!queued) {
        cay_status status =
            write_channel(transport->channel, &(struct iovec){(void *)bytes, length}, 1, &written);
        if (status) return status;
    }
    if (write_queue_append(&transport->output, (const char *)bytes + written, length - written,
                           nullptr))
        return CAY_OK;
    return error_set(CAY_NO_MEMORY, "cannot queue %zu bytes of a filter's output",
                     length - written);
}

cay_status cay_filter_set_error(cay_status status, const char *detail) {
    return error_set(status, "%s", detail ? detail : cay_strerror(status));
}

/* Called by the stream. */

cay_status transport_handshake(cay_transport *transport) {
    bool is_complete = false;
    transport->is_input_drained = false;
    cay_status status = transport->filter->handshake(transport->state, transport, &is_complete);
    transport->is_handshaking = status || !is_complete;
    return status;
}

cay_status transport_read(cay_transport *transport, const io_channel *channel, char *bytes,
                          size_t capacity, size_t *length) {
    if (likely(!transport)) return read_channel(channel, bytes, capacity, length);
    *length = 0;
    if (transport->read_result.status) return task_result_report(&transport->read_result);
    transport->is_input_drained = false;
    cay_status status =
        transport->filter->read(transport->state, transport, bytes, capacity, length);
    if (!status || !*length) return status;
    transport->read_result = task_result_new(status, cay_error_detail());
    return CAY_OK;
}

/* Small segments are coalesced, since a filter's cost is mostly for each call. */
static cay_status write_filtered(cay_transport *transport, const struct iovec *segments,
                                 int segment_count, size_t *length) {
    const struct iovec *end = segments + segment_count;
    char coalesced[CAY_FILTER_WRITE_BYTES];
    *length = 0;
    for (size_t offset = 0; segments < end && !transport->output.length;) {
        const char *bytes = (const char *)segments->iov_base + offset;
        bool is_contiguous = segments + 1 == end || segments->iov_len - offset >= sizeof coalesced;
        size_t count = 0;
        while (segments < end && count < sizeof coalesced) {
            size_t part = min_u64(segments->iov_len - offset, sizeof coalesced - count);
            if (!is_contiguous)
                memcpy(coalesced + count, (const char *)segments->iov_base + offset, part);
            count += part;
            offset += part;
            if (offset == segments->iov_len) segments++, offset = 0;
        }
        cay_status status = transport->filter->write(transport->state, transport,
                                                     is_contiguous ? bytes : coalesced, count);
        if (status) return status;
        *length += count;
    }
    return CAY_OK;
}

cay_status transport_write(cay_transport *transport, const io_channel *channel,
                           const struct iovec *segments, int segment_count, size_t *length) {
    return likely(!transport) ? write_channel(channel, segments, segment_count, length)
                              : write_filtered(transport, segments, segment_count, length);
}

cay_status transport_write_queue(cay_transport *transport, const io_channel *channel,
                                 write_queue *queue, bool *is_blocked) {
    struct iovec segments[MAX_WRITE_SEGMENTS];
    int segment_count = write_queue_peek(queue, segments, MAX_WRITE_SEGMENTS);
    size_t offered = 0, written;
    for (int i = 0; i < segment_count; i++) offered += segments[i].iov_len;
    cay_status status = transport_write(transport, channel, segments, segment_count, &written);
    write_queue_consume(queue, written);
    *is_blocked = written < offered;
    return status;
}
