/* Blocking file input and output for cay_cbor_save and cay_cbor_load. */
#include "extensions/cbor/file.h"

#include "base/arithmetic.h"
#include "extensions/cbor/codec.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MIN_READ_BYTES = 4096, MAX_LINK_DEPTH = 40 };

static cay_status report_errno(const char *action) {
    int error = errno;
    cay_status status = error == ENOENT                      ? CAY_NOT_FOUND
                        : error == EMFILE || error == ENFILE ? CAY_NO_DESCRIPTORS
                        : error == ENOMEM                    ? CAY_NO_MEMORY
                                                             : CAY_IO_ERROR;
    return cay_proxy_error(status, "cannot %s: %s", action, strerrordesc_np(error));
}

/* Not mmap, which raises SIGBUS if another process truncates the file. */
static cay_status read_to_end(int fd, size_t max_bytes, vector *contents) {
    struct stat attributes;
    if (fstat(fd, &attributes)) return report_errno("stat the file");
    size_t expected_size = S_ISREG(attributes.st_mode) ? (size_t)attributes.st_size : 0;
    while (max_u64(expected_size, contents->size) <= max_bytes) {
        bool is_full = contents->size == contents->capacity;
        if (is_full && !vector_ensure(contents, expected_size + MIN_READ_BYTES))
            return report_no_memory("the file's contents");
        size_t size = min_u64(contents->capacity, max_bytes + 1) - contents->size;
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, contents->data + contents->size, size));
        if (count <= 0) return count ? report_errno("read the file") : CAY_OK;
        contents->size += (size_t)count;
    }
    return cay_proxy_error(CAY_INVALID, "offset %zu: the file is larger than max_bytes", max_bytes);
}

cay_status file_read_all(const char *path, size_t max_bytes, vector *contents) {
    int fd = TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (fd < 0) return report_errno("open the file");
    cay_status status = read_to_end(fd, max_bytes, contents);
    close(fd);
    return status;
}

static cay_status write_and_sync(int fd, const char *data, size_t size) {
    for (size_t offset = 0; offset < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, data + offset, size - offset));
        if (count < 0) return report_errno("write the temporary file");
        offset += (size_t)count;
    }
    return TEMP_FAILURE_RETRY(fsync(fd)) ? report_errno("sync the temporary file") : CAY_OK;
}

/* Only a privileged process can keep another user's ownership. If the group cannot be kept either,
 * its permissions must not pass to this process's group. */
static cay_status copy_permissions(int fd, const struct stat *old_file) {
    mode_t mode = old_file->st_mode & ACCESSPERMS;
    if (fchown(fd, old_file->st_uid, old_file->st_gid) && fchown(fd, (uid_t)-1, old_file->st_gid))
        mode &= ~(mode_t)S_IRWXG;
    struct stat new_file;
    if (!fstat(fd, &new_file) && (new_file.st_mode & ACCESSPERMS) == mode) return CAY_OK;
    return fchmod(fd, mode) ? report_errno("set the temporary file's permissions") : CAY_OK;
}

static cay_status replace_in_directory(int directory, const char *name, const void *data,
                                       size_t size) {
    struct stat old_file;
    bool exists = !fstatat(directory, name, &old_file, 0);
    if (!exists && errno != ENOENT) return report_errno("stat the file");
    if (!*name || (exists && !S_ISREG(old_file.st_mode)))
        return cay_proxy_error(CAY_INVALID, "it is not a regular file");

    char temporary_name[NAME_MAX + 1];
    int fd;
    do {
        (void)snprintf(temporary_name, sizeof temporary_name, ".%.64s.%x-%" PRIx64 ".tmp", name,
                       (unsigned)gettid(), cay_now());
        fd = openat(directory, temporary_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
    } while (fd < 0 && (errno == EEXIST || errno == EINTR));
    if (fd < 0) return report_errno("create a temporary file");

    cay_status status = exists ? copy_permissions(fd, &old_file) : CAY_OK;
    if (!status) status = write_and_sync(fd, data, size);
    if (close(fd) && !status) status = report_errno("close the temporary file");
    if (!status && renameat(directory, temporary_name, directory, name))
        status = report_errno("rename the temporary file");
    if (status) {
        unlinkat(directory, temporary_name, 0);
        return status;
    }
    /* EINVAL: this file system cannot sync a directory. */
    return TEMP_FAILURE_RETRY(fsync(directory)) && errno != EINVAL
               ? report_errno("sync the directory")
               : CAY_OK;
}

/* Follows symbolic links in the last component, also to a file that does not exist yet. */
static bool resolve_links(const char *path, char resolved[PATH_MAX]) {
    char target[PATH_MAX];
    size_t length = strlen(path), start = 0;
    for (int depth = 0; depth < MAX_LINK_DEPTH; depth++) {
        errno = ENAMETOOLONG;
        if (start + length >= PATH_MAX) return false;
        *(char *)mempcpy(resolved + start, path, length) = '\0';
        ssize_t count = readlink(resolved, target, sizeof target);
        if (count <= 0) return true;
        const char *last_slash = strrchr(resolved, '/');
        start = *target == '/' || !last_slash ? 0 : (size_t)(last_slash + 1 - resolved);
        path = target;
        length = (size_t)count;
    }
    errno = ELOOP;
    return false;
}

cay_status file_replace(const char *path, const void *data, size_t size) {
    char resolved[PATH_MAX];
    if (!resolve_links(path, resolved)) return report_errno("resolve the path");
    char *last_slash = strrchr(resolved, '/');
    const char *directory_path = !last_slash ? "." : last_slash == resolved ? "/" : resolved;
    if (last_slash) *last_slash = '\0';
    int directory = TEMP_FAILURE_RETRY(open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0) return report_errno("open the directory");
    cay_status status =
        replace_in_directory(directory, last_slash ? last_slash + 1 : resolved, data, size);
    close(directory);
    return status;
}
