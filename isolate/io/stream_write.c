/* A stream's output: writing bytes, objects, vectors and files, and flushing the queue. */
#include "isolate/io/descriptor.h"
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/io_job.h"
#include "isolate/io/stream.h"
#include <fcntl.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>

constexpr int WRITES_PER_FLUSH = 4;
constexpr size_t FILE_SEGMENT_BYTES = 96 << 10; /* under malloc's threshold for mmap */

/* Files. sendfile(2) would block on the disk, raise SIGPIPE and bypass the filter. */

typedef struct segment_job {
    io_job job;
    int fd;
    uint64_t offset;
    write_chunk *segment;
} segment_job;

static ssize_t read_segment(int fd, uint64_t offset, write_chunk *segment, int flags) {
    ssize_t count =
        preadv2(fd, &(struct iovec){segment->copy, segment->available}, 1, (off_t)offset, flags);
    if (count > 0) segment->length = (size_t)count;
    return count;
}

static cay_status run_segment_job(io_job *job) {
    segment_job *own = (segment_job *)job;
    ssize_t count = read_segment(own->fd, own->offset, own->segment, 0);
    if (count > 0) return CAY_OK;
    if (count)
        return io_error(errno, "cay_stream_write_file: cannot read at %" PRIu64, own->offset);
    return error_set(CAY_END_OF_STREAM,
                     "cay_stream_write_file: the file ends at %" PRIu64 ", before `length` bytes",
                     own->offset);
}

static void finish_segment_job(isolate *self, task *owner, io_job *job, cay_status status) {
    segment_job *own = (segment_job *)job;
    stream_task *s = (stream_task *)owner;
    s->is_reading_file = false;
    stream_set_error(s, status);
    if (!status) {
        s->queued.first->fd = own->fd;
        write_queue_insert_segment(&s->queued, own->segment);
        own->fd = -1;
        own->segment = nullptr;
        stream_record_activity(s);
    }
    stream_update_state(self, s);
}

static void destroy_segment_job(io_job *job) {
    fd_close(((segment_job *)job)->fd);
    free(((segment_job *)job)->segment);
}

static const io_job_kind segment_job_kind = {
    .run = run_segment_job, .finish = finish_segment_job, .destroy = destroy_segment_job};

/* Loads the next segment of the file at the head of the queue: at once if it is in the page cache,
 * and otherwise on an I/O thread. */
static cay_status load_file_segment(isolate *self, stream_task *s) {
    write_chunk *file = s->queued.first;
    write_chunk *segment = write_chunk_new(min_u64(file->length, FILE_SEGMENT_BYTES));
    if (segment && read_segment(file->fd, file->offset, segment, RWF_NOWAIT) > 0) {
        write_queue_insert_segment(&s->queued, segment);
        return CAY_OK;
    }
    segment_job *job = segment ? io_job_new(&segment_job_kind, sizeof *job) : nullptr;
    if (!job) {
        free(segment);
        return error_set(CAY_NO_MEMORY, "cay_stream_write_file: cannot allocate a read buffer");
    }
    job->fd = file->fd;
    job->offset = file->offset;
    job->segment = segment;
    file->fd = -1;
    s->is_reading_file = true;
    return io_job_start(self, &job->job, &s->source.task, nullptr);
}

void stream_flush(isolate *self, stream_task *s) {
    bool is_blocked = false;
    for (int i = 0; i < WRITES_PER_FLUSH && !is_blocked && !stream_has_failed(s); i++) {
        cay_transport *transport = s->transport;
        size_t length = stream_get_output_length(s);
        cay_status status;
        if (transport && transport->output.length)
            status = transport_write_queue(nullptr, &s->channel, &transport->output, &is_blocked);
        else if (!s->queued.length || s->is_reading_file || stream_is_handshaking(s))
            return;
        else if (s->queued.first->kind == CHUNK_FILE)
            status = load_file_segment(self, s);
        else
            status = transport_write_queue(transport, &s->channel, &s->queued, &is_blocked);
        stream_set_error(s, status);
        if (stream_get_output_length(s) != length) stream_record_activity(s);
    }
}

/* The public calls. */

cay_status stream_check_writable(const char *call, const stream_task *s) {
    if (unlikely(s->is_ending))
        return error_set(CAY_CLOSED, "%s: the output of `stream` has ended", call);
    return unlikely(stream_has_failed(s)) ? task_result_report(&s->source.task.result) : CAY_OK;
}

static cay_status update_after_write(isolate *self, stream_task *s) {
    if (stream_get_output_length(s)) s->is_drain_pending = true;
    stream_update_state(self, s);
    return task_result_report(&s->source.task.result);
}

/* Returns how many bytes of the spans were written without queueing. */
static size_t write_directly(stream_task *s, const cay_span *spans, size_t span_count) {
    size_t total = 0;
    for (size_t index = 0; index < span_count;) {
        struct iovec segments[MAX_WRITE_SEGMENTS];
        int segment_count = 0;
        size_t offered = 0, written = 0;
        for (; index < span_count && segment_count < MAX_WRITE_SEGMENTS; index++) {
            if (!spans[index].length) continue;
            segments[segment_count++] =
                (struct iovec){(void *)spans[index].bytes, spans[index].length};
            offered += spans[index].length;
        }
        if (!segment_count) break;
        stream_set_error(
            s, transport_write(s->transport, &s->channel, segments, segment_count, &written));
        total += written;
        if (written < offered) break;
    }
    return total;
}

static void queue_remainder(stream_task *s, const cay_span *spans, size_t span_count,
                            size_t written, const void *object) {
    for (size_t i = 0; i < span_count && !stream_has_failed(s); i++) {
        size_t skipped = min_u64(written, spans[i].length), length = spans[i].length - skipped;
        written -= skipped;
        if (length && !write_queue_append(&s->queued, spans[i].bytes + skipped, length, object))
            stream_set_error(s, error_set(CAY_NO_MEMORY, "cannot queue %zu bytes", length));
    }
}

/* `length` is the sum over the spans. `object` owns their bytes, or is nullptr. */
static cay_status write_spans(isolate *self, const char *call, cay_stream stream,
                              const cay_span *spans, size_t span_count, size_t length,
                              const void *object) {
    stream_task *s = stream_find(self, stream.id);
    if (unlikely(!s)) return stream_report_closed(call, stream);
    cay_status status = stream_check_writable(call, s);
    if (unlikely(status || !length)) return status;
    size_t queued = stream_get_output_length(s), buffered = queued - s->queued.file_length;
    if (buffered && length > saturating_sub(s->options.write_bound, buffered))
        return error_set(CAY_FULL, "%s: %zu bytes exceed `write_bound` %zu, with %zu queued", call,
                         length, s->options.write_bound, buffered);

    s->is_unanswered = false;
    size_t written = 0;
    if (likely(!queued && !stream_is_handshaking(s))) {
        written = write_directly(s, spans, span_count);
        stream_record_activity(s);
        if (likely(written == length && !stream_get_output_length(s) && !s->is_input_ended))
            return CAY_OK;
    }
    queue_remainder(s, spans, span_count, written, object);
    return update_after_write(self, s);
}

cay_status cay_stream_write(cay_stream stream, const void *bytes, size_t length) {
    if (!bytes && length) return NULL_ARGUMENT(bytes);
    return write_spans(ISOLATE_OR_ABORT(), __func__, stream, &(cay_span){bytes, length}, 1, length,
                       nullptr);
}

cay_status cay_stream_write_object(cay_stream stream, const void *object) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!heap_accepts(self->heap, object) ||
        !(cay_as(cay_string, object) || cay_as(cay_bytes, object) || cay_as(cay_buffer, object)))
        return error_set(CAY_INVALID,
                         "%s: `object` %p is not a string, bytes or a buffer of this isolate",
                         __func__, object);
    cay_span span = {cay_as(cay_string, object) ? cay_chars(object) : (char *)cay_data(object),
                     cay_length(object)};
    return write_spans(self, __func__, stream, &span, 1, span.length, object);
}

cay_status cay_stream_write_vector(cay_stream stream, const cay_span *spans, size_t span_count) {
    if (!spans && span_count) return NULL_ARGUMENT(spans);
    size_t length = 0;
    for (size_t i = 0; i < span_count; i++)
        if ((!spans[i].bytes && spans[i].length) || ckd_add(&length, length, spans[i].length))
            return error_set(CAY_INVALID, "%s: `spans[%zu]` is %zu bytes at %p", __func__, i,
                             spans[i].length, (const void *)spans[i].bytes);
    return write_spans(ISOLATE_OR_ABORT(), __func__, stream, spans, span_count, length, nullptr);
}

/* Writes the header together with the file's first bytes, if those are cached, and returns their
 * count in `*file_length`. */
static cay_status write_file_prefix(isolate *self, stream_task *s, cay_span header, int fd,
                                    uint64_t offset, size_t max_length, size_t *file_length) {
    char *scratch = max_length ? input_scratch_acquire() : nullptr;
    struct iovec buffer = {scratch, min_u64(max_length, INPUT_SCRATCH_BYTES)};
    ssize_t count = scratch ? preadv2(fd, &buffer, 1, (off_t)offset, RWF_NOWAIT) : 0;
    *file_length = count > 0 ? (size_t)count : 0;
    cay_span spans[] = {header, {scratch, *file_length}};
    cay_status status = write_spans(self, "cay_stream_write_file", (cay_stream){s->source.task.id},
                                    spans, 2, header.length + *file_length, nullptr);
    if (scratch) input_scratch_release(scratch);
    return status;
}

static cay_status queue_file(stream_task *s, int fd, uint64_t offset, size_t length) {
    int queued_fd = OPEN_DESCRIPTOR(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (queued_fd < 0)
        return io_error(errno, "cay_stream_write_file: cannot duplicate descriptor %d", fd);
    if (write_queue_append_file(&s->queued, queued_fd, offset, length)) return CAY_OK;
    fd_close(queued_fd);
    return error_set(CAY_NO_MEMORY, "cay_stream_write_file: cannot allocate a queue entry");
}

cay_status cay_stream_write_file(cay_stream stream, cay_span header, const cay_resource *file,
                                 uint64_t offset, uint64_t length) {
    isolate *self = ISOLATE_OR_ABORT();
    stream_task *s = stream_find(self, stream.id);
    if (!s) return stream_report_closed(__func__, stream);
    if (!header.bytes && header.length) return NULL_ARGUMENT(header.bytes);
    descriptor *entry;
    int fd;
    cay_status status = stream_check_writable(__func__, s);
    if (!status) status = descriptor_find(__func__, file, &entry, &fd);
    if (status) return status;
    if (entry->traits.kind != FD_FILE || entry->traits.is_write_only)
        return error_set(CAY_INVALID, "%s: `file` (descriptor %d) is not a readable regular file",
                         __func__, fd);
    size_t queued = stream_get_output_length(s);
    int64_t sum;
    if (ckd_add(&sum, offset, length) || ckd_add(&sum, queued, length))
        return error_set(CAY_INVALID, "%s: `offset` %" PRIu64 " and `length` %" PRIu64 " overflow",
                         __func__, offset, length);

    size_t prefix_length;
    status = write_file_prefix(self, s, header, fd, offset, queued ? 0 : length, &prefix_length);
    if (!status && prefix_length < length) {
        stream_set_error(s, queue_file(s, fd, offset + prefix_length, length - prefix_length));
        s->is_unanswered = false;
        if (!queued) stream_record_activity(s);
        status = update_after_write(self, s);
    }
    cay_keep(file);
    return status;
}

size_t cay_stream_queued(cay_stream stream) {
    const stream_task *s = stream_find(ISOLATE_OR_ABORT(), stream.id);
    return s ? stream_get_output_length(s) : 0;
}
