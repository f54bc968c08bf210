/* Opening, controlling, filtering and detaching a stream. */
#include "isolate/io/stream.h"

#include "isolate/io/descriptor.h"
#include <stdlib.h>

/* A peer can make a filter write, as with a TLS key update, and never read the result. */
constexpr size_t MAX_FILTER_OUTPUT_BYTES = 1 << 20;

/* Declares `self` and `s`, or returns from the public function. */
#define FIND_STREAM_OR_RETURN(stream)                                                              \
    isolate *self = ISOLATE_OR_ABORT();                                                            \
    stream_task *s = stream_find(self, (stream).id);                                               \
    if (!s) return stream_report_closed(__func__, stream)

static void apply_options(stream_task *s, const cay_stream_options *options) {
    if (options) s->options = *options;
    if (s->channel.traits.is_write_only) s->options.received = nullptr;
    if (!s->options.read_bound) s->options.read_bound = CAY_DEFAULT_STREAM_BOUND;
    if (!s->options.write_bound) s->options.write_bound = CAY_DEFAULT_STREAM_BOUND;
}

cay_status cay_stream_open(cay_resource *resource, const cay_stream_options *options, void *context,
                           cay_stream *stream) {
    isolate *self = ISOLATE_OR_ABORT();
    descriptor *entry;
    int fd;
    cay_status status = descriptor_take(__func__, resource, &entry, &fd);
    if (status) return status;
    source *created;
    status = source_new(self, &stream_kind, sizeof(stream_task), context, &created);
    if (!status) {
        ((stream_task *)created)->channel = (io_channel){.fd = -1, .private_fd = -1};
        status = source_use_descriptor(self, created, fd, entry->traits.is_blocking);
        if (status) task_free(self, &created->task);
    }
    if (status) {
        descriptor_restore(entry, fd);
        return status;
    }
    stream_task *s = (stream_task *)created;
    s->channel = channel_open(fd, entry->traits);
    s->unread = entry->unread;
    s->queued = entry->queued;
    s->transport = entry->transport;
    entry->unread = (read_buffer){};
    entry->queued = (write_queue){};
    entry->transport = nullptr;
    cay_keep(resource);

    apply_options(s, options);
    if (s->transport) s->transport->channel = &s->channel;
    s->is_read_pending = s->transport;
    s->is_delivery_pending = s->unread.length && s->options.received;
    s->is_drain_pending = stream_get_output_length(s);
    s->deadline = CAY_FOREVER;
    stream_record_activity(s);
    stream_update_state(self, s);
    if (stream) stream->id = created->task.id;
    return CAY_OK;
}

cay_status cay_stream_pause(cay_stream stream) {
    FIND_STREAM_OR_RETURN(stream);
    s->is_paused = true;
    return CAY_OK;
}

cay_status cay_stream_resume(cay_stream stream) {
    FIND_STREAM_OR_RETURN(stream);
    if (!s->is_paused) return CAY_OK;
    s->is_paused = false;
    s->is_delivery_pending = s->options.received && (s->delivery || s->unread.length);
    if (!stream_get_output_length(s)) stream_record_activity(s);
    stream_update_state(self, s);
    return CAY_OK;
}

cay_status cay_stream_set_idle_timeout(cay_stream stream, uint64_t timeout) {
    FIND_STREAM_OR_RETURN(stream);
    s->options.idle_timeout = timeout;
    stream_record_activity(s);
    stream_update_state(self, s);
    return CAY_OK;
}

cay_status cay_stream_set_timeout(cay_stream stream, uint64_t timeout) {
    FIND_STREAM_OR_RETURN(stream);
    if (s->is_finishing) return CAY_OK;
    s->deadline = deadline_after(timeout);
    stream_update_state(self, s);
    return CAY_OK;
}

cay_status cay_stream_end(cay_stream stream) {
    FIND_STREAM_OR_RETURN(stream);
    s->is_ending = true;
    stream_update_state(self, s);
    return CAY_OK;
}

cay_status cay_stream_finish(cay_stream stream, uint64_t timeout) {
    FIND_STREAM_OR_RETURN(stream);
    s->deadline = min_u64(s->is_finishing ? s->deadline : CAY_FOREVER, deadline_after(timeout));
    s->is_finishing = s->is_ending = true;
    stream_update_state(self, s);
    return CAY_OK;
}

cay_status cay_stream_close(cay_stream stream) {
    FIND_STREAM_OR_RETURN(stream);
    task_free(self, &s->source.task);
    return CAY_OK;
}

/* Handing the buffers over, to a resource or to a filter. */

static cay_status check_handover(const char *call, const stream_task *s, size_t used) {
    cay_status status = stream_check_writable(call, s);
    if (status) return status;
    size_t unread_length = s->delivery ? s->delivery->input.length : s->unread.length;
    if (used > unread_length)
        return error_set(CAY_INVALID, "%s: `used` is %zu, but only %zu bytes are unread", call,
                         used, unread_length);
    if (s->queued.file_length)
        return error_set(CAY_INVALID, "%s: %zu bytes of a file are still queued", call,
                         s->queued.file_length);
    if (stream_is_handshaking(s))
        return error_set(CAY_INVALID, "%s: the stream's handshake is not complete", call);
    return CAY_OK;
}

/* Moves the unread input after the first `used` bytes into the empty `input`, and the queued output
 * into `output`. Returns false, and moves nothing, if memory is short. */
static bool move_buffers(stream_task *s, size_t used, read_buffer *input, write_queue *output) {
    if (!write_queue_copy_objects(&s->queued)) return false;
    if (s->delivery) {
        cay_span span = s->delivery->input;
        if (!read_buffer_append(input, span.bytes + used, span.length - used)) return false;
        *s->delivery = (stream_delivery){.input = {"", 0}, .is_superseded = true};
    } else {
        read_buffer_consume(&s->unread, used);
        *input = s->unread;
    }
    *output = s->queued;
    s->unread = (read_buffer){};
    s->queued = (write_queue){};
    s->is_delivery_pending = false;
    return true;
}

cay_status cay_stream_detach(cay_stream stream, size_t used, cay_resource **resource) {
    if (!resource) return NULL_ARGUMENT(resource);
    FIND_STREAM_OR_RETURN(stream);
    cay_status status = check_handover(__func__, s, used);
    if (status) return status;
    descriptor *entry = descriptor_new(-1, s->channel.traits, nullptr);
    if (!entry || !move_buffers(s, used, &entry->unread, &entry->queued)) {
        free(entry);
        return error_set(CAY_NO_MEMORY, "cay_stream_detach: cannot copy the stream's buffers");
    }
    entry->transport = s->transport;
    s->transport = nullptr;
    descriptor_restore(entry, channel_release(&s->channel));
    task_free(self, &s->source.task);
    return descriptor_wrap(entry, resource);
}

cay_status cay_stream_set_filter(cay_stream stream, const cay_filter *filter, void *state,
                                 const cay_filter_options *options) {
    if (!filter || !filter->handshake || !filter->read || !filter->write || !filter->end ||
        !filter->destroy)
        return error_set(CAY_INVALID, "%s: `filter` or one of its functions is NULL", __func__);
    FIND_STREAM_OR_RETURN(stream);
    if (s->transport) return error_set(CAY_EXISTS, "%s: `stream` already has a filter", __func__);
    cay_filter_options chosen = options ? *options : (cay_filter_options){};
    if (!chosen.handshake_timeout) chosen.handshake_timeout = CAY_DEFAULT_HANDSHAKE_TIMEOUT;
    cay_status status = check_handover(__func__, s, chosen.used);
    if (status) return status;
    cay_transport *transport = malloc(sizeof *transport);
    if (transport)
        *transport =
            (cay_transport){.filter = filter,
                            .state = state,
                            .channel = &s->channel,
                            .max_output_length = s->queued.length + MAX_FILTER_OUTPUT_BYTES,
                            .established = chosen.established,
                            .handshake_deadline = deadline_after(chosen.handshake_timeout),
                            .is_handshaking = true};
    if (!transport || !move_buffers(s, chosen.used, &transport->input, &transport->output)) {
        free(transport);
        return error_set(CAY_NO_MEMORY, "%s: cannot allocate the filter's buffers", __func__);
    }
    s->transport = transport;
    s->is_read_pending = true;
    stream_update_state(self, s);
    return CAY_OK;
}

void *cay_stream_get_filter_state(cay_stream stream, const cay_filter *filter) {
    const stream_task *s = stream_find(ISOLATE_OR_ABORT(), stream.id);
    return s && s->transport && s->transport->filter == filter ? s->transport->state : nullptr;
}
