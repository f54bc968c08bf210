/* Reading, writing and opening files, as I/O jobs on libuv's synchronous file calls. */
#include "isolate/io/descriptor.h"
#include "isolate/io/io_job.h"
#include "isolate/io/stdio_guard.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <uv.h>

constexpr size_t MAX_TRANSFER_BYTES = 1 << 30; /* for one system call */
constexpr size_t MIN_READ_CAPACITY = 4096;
constexpr int MAX_OPEN_ATTEMPTS = 16;
/* Opening a FIFO or a terminal must not wait for its other end. */
constexpr int OPEN_FLAGS = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

typedef struct file_job {
    io_job job;
    const char *call;
    cay_file_options options; /* `directory` points after the end of `path` */
    size_t max_length;        /* that the isolate's heap could hold */
    char *bytes;
    size_t length;
    int fd;
    char path[];
} file_job;

static void destroy_job(io_job *job) {
    free(((file_job *)job)->bytes);
    fd_close(((file_job *)job)->fd);
}

/* On an I/O thread. */

static cay_status report_error(const file_job *job, int error, const char *operation) {
    if (error == EXDEV && job->options.directory)
        return error_set(CAY_INVALID, "%s: `path` \"%.100s\" is outside `directory` \"%.100s\"",
                         job->call, job->path, job->options.directory);
    return io_path_error(error, "%s: cannot %s \"%s\"", job->call, operation, job->path);
}

static int open_at(int directory_fd, const char *path, int flags, mode_t mode, uint64_t resolve) {
    if (!resolve) return openat(directory_fd, path, flags, mode); /* also before Linux 5.6 */
    struct open_how how = {.flags = (unsigned)flags, .mode = mode, .resolve = resolve};
    return (int)syscall(SYS_openat2, directory_fd, path, &how, sizeof how);
}

/* `resolve` is 0 or RESOLVE_CACHED. Returns -1, with errno set, on error. */
static int open_path(const file_job *job, const char *path, int flags, uint64_t resolve) {
    mode_t mode = flags & O_CREAT ? job->options.permissions : 0;
    const char *directory = job->options.directory;
    flags |= OPEN_FLAGS;
    if (!directory) return fd_move_above_stdio(open_at(AT_FDCWD, path, flags, mode, resolve));
    int directory_fd = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY | O_CLOEXEC, 0, resolve);
    int fd = -1;
    if (directory_fd < 0) return -1;
    /* The kernel returns EAGAIN if a concurrent rename may have affected a "..". */
    for (int attempt = 0; attempt < MAX_OPEN_ATTEMPTS; attempt++) {
        fd = open_at(directory_fd, path, flags, mode,
                     resolve | RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
        if (fd >= 0 || errno != EAGAIN || resolve) break;
    }
    int error = errno;
    fd_close(directory_fd);
    errno = error;
    return fd_move_above_stdio(fd);
}

static cay_status open_for_reading(file_job *job, bool allows_device, struct stat *status) {
    job->fd = open_path(job, job->path, O_RDONLY, 0);
    if (job->fd < 0 || fstat(job->fd, status)) return report_error(job, errno, "open");
    mode_t mode = status->st_mode;
    if (S_ISREG(mode) || (allows_device && (S_ISCHR(mode) || S_ISBLK(mode)))) return CAY_OK;
    return error_set(CAY_INVALID, "%s: \"%.150s\" is %s", job->call, job->path,
                     S_ISDIR(mode) ? "a directory" : "not a regular file");
}

/* Returns the bytes transferred, or a negated errno. An `offset` of -1 is the file position. */
static ssize_t transfer_bytes(typeof(uv_fs_read) *operation, int fd, char *bytes, size_t length,
                              int64_t offset) {
    uv_fs_t request;
    uv_buf_t buffer = uv_buf_init(bytes, (unsigned)min_u64(length, MAX_TRANSFER_BYTES));
    ssize_t count = operation(nullptr, &request, fd, &buffer, 1, offset, nullptr);
    uv_fs_req_cleanup(&request);
    return count;
}

static cay_status resize_contents(file_job *job, size_t capacity) {
    char *bytes = capacity <= job->max_length ? realloc(job->bytes, max_u64(capacity, 1)) : nullptr;
    if (!bytes)
        return error_set(CAY_NO_MEMORY, "%s: cannot allocate %zu bytes for \"%.100s\" (limit %zu)",
                         job->call, capacity, job->path, job->max_length);
    job->bytes = bytes;
    return CAY_OK;
}

/* The size is only a hint: files in /proc report 0, and a file may grow. */
static cay_status read_contents(file_job *job, uint64_t file_size) {
    uint64_t offset = job->options.offset;
    size_t max_length = job->options.length ? job->options.length : SIZE_MAX, capacity = 0;
    while (job->length < max_length) {
        if (job->length == capacity) {
            size_t expected = max_u64(saturating_sub(file_size, offset) + 1, MIN_READ_CAPACITY);
            capacity = min_u64(max_u64(expected, 2 * capacity), max_length);
            cay_status status = resize_contents(job, capacity);
            if (status) return status;
        }
        ssize_t count =
            transfer_bytes(uv_fs_read, job->fd, job->bytes + job->length, capacity - job->length,
                           offset ? (int64_t)(offset + job->length) : -1);
        if (count < 0) return report_error(job, (int)-count, "read");
        if (!count) break;
        job->length += (size_t)count;
    }
    if (job->length || !offset) return resize_contents(job, job->length);
    return error_set(CAY_END_OF_STREAM,
                     "%s: `offset` %" PRIu64 " is past the last byte of \"%.150s\"", job->call,
                     offset, job->path);
}

/* Closes the file here, as that may block. Returns the first error. */
static cay_status close_file(file_job *job, cay_status status) {
    int fd = job->fd;
    job->fd = -1;
    if (fd >= 0 && close(fd) && !status) return report_error(job, errno, "close");
    return status;
}

static cay_status run_read(io_job *job) {
    file_job *own = (file_job *)job;
    struct stat file_status = {};
    cay_status status = open_for_reading(own, own->options.length, &file_status);
    return close_file(own, status ? status : read_contents(own, (uint64_t)file_status.st_size));
}

static cay_status run_open(io_job *job) {
    return open_for_reading((file_job *)job, false, &(struct stat){});
}

static cay_status write_contents(file_job *job) {
    bool has_offset = job->options.mode == CAY_WRITE_AT_OFFSET;
    for (size_t written = 0; written < job->length;) {
        ssize_t count =
            transfer_bytes(uv_fs_write, job->fd, job->bytes + written, job->length - written,
                           has_offset ? (int64_t)(job->options.offset + written) : -1);
        if (count <= 0) return report_error(job, count ? (int)-count : EIO, "write");
        written += (size_t)count;
    }
    return CAY_OK;
}

static cay_status replace_in_directory(file_job *job, int directory_fd, const char *name) {
    static uint64_t serial;
    char temporary_name[64];
    snprintf(temporary_name, sizeof temporary_name, ".cay-%d-%" PRIx64 ".tmp", getpid(),
             cay_now() + fetch_add(&serial, 1));
    struct stat previous;
    bool exists = !fstatat(directory_fd, name, &previous, 0);
    job->fd = fd_move_above_stdio(openat(directory_fd, temporary_name,
                                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                         exists ? 0600 : job->options.permissions));
    if (job->fd < 0) return report_error(job, errno, "create a temporary file beside");
    cay_status status = write_contents(job);
    if (!status && ((exists && fchmod(job->fd, previous.st_mode & 0777)) || fsync(job->fd)))
        status = report_error(job, errno, "write");
    status = close_file(job, status);
    if (!status && renameat(directory_fd, temporary_name, directory_fd, name))
        status = report_error(job, errno, "replace");
    if (status)
        unlinkat(directory_fd, temporary_name, 0);
    else if (fsync(directory_fd) && errno != EINVAL)
        status = report_error(job, errno, "sync the directory of");
    return status;
}

static cay_status replace_file(file_job *job) {
    int directory_fd = open_path(job, dirname(strdupa(job->path)), O_RDONLY | O_DIRECTORY, 0);
    if (directory_fd < 0) return report_error(job, errno, "open the directory of");
    cay_status status = replace_in_directory(job, directory_fd, basename(strdupa(job->path)));
    close(directory_fd);
    return status;
}

static cay_status run_write(io_job *job) {
    file_job *own = (file_job *)job;
    cay_write_mode mode = own->options.mode;
    if (mode == CAY_WRITE_REPLACE) return replace_file(own);
    int flags = mode == CAY_WRITE_TRUNCATE ? O_TRUNC : mode == CAY_WRITE_APPEND ? O_APPEND : 0;
    own->fd = open_path(own, own->path, O_WRONLY | O_CREAT | flags, 0);
    return close_file(own, own->fd < 0 ? report_error(own, errno, "open") : write_contents(own));
}

/* On the isolate. */

/* As io_uring does, this opens a path inline if the kernel can resolve it from its caches. */
static bool try_open_cached(io_job *job) {
    file_job *own = (file_job *)job;
    struct stat status;
    int fd = open_path(own, own->path, O_RDONLY, RESOLVE_CACHED);
    if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode))
        own->fd = fd;
    else
        fd_close(fd);
    return own->fd >= 0;
}

static cay_status create_buffer(void *job, void **value) {
    file_job *own = job;
    char *bytes = own->bytes;
    own->bytes = nullptr;
    *value = cay_buffer_wrap(bytes, own->length, free, bytes);
    return CAY_OK;
}

static cay_status create_descriptor(void *job, void **value) {
    int fd = ((file_job *)job)->fd;
    ((file_job *)job)->fd = -1;
    return descriptor_create_resource(fd, (fd_traits){.kind = FD_FILE, .is_read_only = true},
                                      nullptr, (cay_resource **)value);
}

static const io_job_kind read_kind = {.run = run_read,
                                      .finish = io_request_finish,
                                      .create_value = create_buffer,
                                      .destroy = destroy_job};
static const io_job_kind open_kind = {.run = run_open,
                                      .try_inline = try_open_cached,
                                      .finish = io_request_finish,
                                      .create_value = create_descriptor,
                                      .destroy = destroy_job};
static const io_job_kind write_kind = {
    .run = run_write, .finish = io_request_finish, .destroy = destroy_job};

static cay_status check_arguments(const char *call, const char *path,
                                  const cay_file_options *options) {
    if (!path) return error_set(CAY_INVALID, "%s: `path` is NULL", call);
    if (strlen(path) >= PATH_MAX)
        return error_set(CAY_INVALID, "%s: `path` has %zu bytes, more than %d", call, strlen(path),
                         PATH_MAX - 1);
    if (options->offset > INT64_MAX / 2)
        return error_set(CAY_INVALID, "%s: `offset` %" PRIu64 " is too large", call,
                         options->offset);
    if (options->mode > CAY_WRITE_REPLACE)
        return error_set(CAY_INVALID, "%s: `mode` %u is not a cay_write_mode", call, options->mode);
    if (options->permissions > 07777)
        return error_set(CAY_INVALID, "%s: `permissions` %#o exceeds 07777", call,
                         options->permissions);
    return CAY_OK;
}

static cay_status start_request(isolate *self, const char *call, const io_job_kind *kind,
                                const char *path, cay_span contents,
                                const cay_file_options *options, cay_done *done, void *context,
                                cay_task *handle) {
    cay_file_options chosen = options ? *options : (cay_file_options){};
    cay_status status = check_arguments(call, path, &chosen);
    if (status) return status;
    size_t path_size = strlen(path) + 1;
    size_t directory_size = chosen.directory ? strlen(chosen.directory) + 1 : 0;
    file_job *job = io_job_new(kind, sizeof *job + path_size + directory_size);
    if (!job) return CAY_NO_MEMORY;
    memcpy(job->path, path, path_size);
    if (chosen.directory)
        chosen.directory = memcpy(job->path + path_size, chosen.directory, directory_size);
    if (!chosen.permissions) chosen.permissions = 0666;
    job->call = call;
    job->options = chosen;
    job->fd = -1;
    job->max_length = kind == &read_kind ? heap_get_limit(self->heap) : SIZE_MAX;
    if (contents.length) {
        status = resize_contents(job, contents.length);
        if (status) {
            io_job_free(&job->job);
            return status;
        }
        memcpy(job->bytes, contents.bytes, contents.length);
        job->length = contents.length;
    }
    return io_request_start(self, &job->job, CAY_FOREVER, done, context, handle);
}

cay_status cay_file_read(const char *path, const cay_file_options *options, cay_done *done,
                         void *context, cay_task *handle) {
    if (!done) return NULL_ARGUMENT(done);
    return start_request(ISOLATE_OR_ABORT(), __func__, &read_kind, path, (cay_span){}, options,
                         done, context, handle);
}

cay_status cay_file_open(const char *path, const cay_file_options *options, cay_done *done,
                         void *context, cay_task *handle) {
    if (!done) return NULL_ARGUMENT(done);
    return start_request(ISOLATE_OR_ABORT(), __func__, &open_kind, path, (cay_span){}, options,
                         done, context, handle);
}

cay_status cay_file_write(const char *path, const void *bytes, size_t length,
                          const cay_file_options *options, cay_done *done, void *context,
                          cay_task *handle) {
    if (!bytes && length) return NULL_ARGUMENT(bytes);
    if (options && options->offset && options->mode != CAY_WRITE_AT_OFFSET)
        return error_set(CAY_INVALID, "%s: `offset` %" PRIu64 " needs CAY_WRITE_AT_OFFSET",
                         __func__, options->offset);
    return start_request(ISOLATE_OR_ABORT(), __func__, &write_kind, path, (cay_span){bytes, length},
                         options, done, context, handle);
}

cay_status cay_file_get_size(const cay_resource *file, uint64_t *size) {
    if (!size) return NULL_ARGUMENT(size);
    descriptor *entry;
    int fd;
    cay_status status = descriptor_find(__func__, file, &entry, &fd);
    if (status) return status;
    struct stat file_status;
    if (fstat(fd, &file_status)) return io_error(errno, "%s: `file` (descriptor %d)", __func__, fd);
    cay_keep(file);
    if (!S_ISREG(file_status.st_mode))
        return error_set(CAY_INVALID, "%s: `file` (descriptor %d) is not a regular file", __func__,
                         fd);
    *size = (uint64_t)file_status.st_size;
    return CAY_OK;
}
