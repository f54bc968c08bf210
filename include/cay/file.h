/* Files: reading, writing, opening and watching them without blocking the isolate.
 *
 * The system calls run on I/O threads, which are not offload workers. Tasks that are pending
 * together run in any order. A cancelled task's system calls may still take effect. A missing file
 * gives CAY_NOT_FOUND. `options` may be NULL, and everything that it points to is copied. */
#ifndef CAY_FILE_H
#define CAY_FILE_H

#include <cay/resource.h>
#include <cay/task.h>

CAY_BEGIN_DECLS

typedef enum cay_write_mode CAY_ENUM_TYPE_ {
    CAY_WRITE_TRUNCATE, /* the file then holds only the new bytes */
    CAY_WRITE_APPEND,
    CAY_WRITE_AT_OFFSET, /* the rest of the file stays */
    /* Writes and syncs a temporary file, then renames it to `path`. Readers see the old contents or
     * the new, also after a crash. */
    CAY_WRITE_REPLACE
} cay_write_mode;

typedef struct cay_file_options {
    /* Confines `path`, which may then come from an untrusted source: it is resolved relative to
     * this directory, and gives CAY_INVALID if it is absolute or leaves the directory through ".."
     * or a symbolic link. It needs Linux 5.6. */
    const char *directory;
    uint64_t offset;      /* for cay_file_read and CAY_WRITE_AT_OFFSET */
    size_t length;        /* the maximum that cay_file_read reads. Default: to the end */
    cay_write_mode mode;  /* for cay_file_write */
    unsigned permissions; /* of a file that is created, before the umask. Default: 0666 */
} cay_file_options;

/* Starts a task that completes with the contents in a cay_buffer; with CAY_END_OF_STREAM if a
 * non-zero `offset` is at or past the end; or with CAY_NO_MEMORY if they do not fit the heap. A
 * device needs a `length`. For a pipe, use a stream. */
CAY_API CAY_MUST_USE cay_status cay_file_read(const char *path, const cay_file_options *options,
                                              cay_done *done, void *context, cay_task *handle);

/* Starts a task that writes a copy of the bytes, creating the file if it is missing. With a NULL
 * `done`, a failure is printed. */
CAY_API CAY_MUST_USE cay_status cay_file_write(const char *path, const void *bytes, size_t length,
                                               const cay_file_options *options, cay_done *done,
                                               void *context, cay_task *handle);

/* Starts a task that opens a regular file for reading, and completes with a descriptor resource for
 * cay_stream_write_file. Any other type of file gives CAY_INVALID. */
CAY_API CAY_MUST_USE cay_status cay_file_open(const char *path, const cay_file_options *options,
                                              cay_done *done, void *context, cay_task *handle);

/* The current size in bytes of an open regular file. */
CAY_API CAY_MUST_USE cay_status cay_file_get_size(const cay_resource *file, uint64_t *size);

/* Starts a task that calls `callback` after the file at `path` has been created, modified, replaced
 * or removed; for a directory, also after one of its entries has. Only the parent directory must
 * exist. Changes that precede a callback are coalesced. Like a timer, the task is not called again
 * once cancelled, and does not keep a stopping isolate alive. */
CAY_API CAY_MUST_USE cay_status cay_watch_path(const char *path, cay_callback *callback,
                                               void *context, cay_task *handle);

CAY_END_DECLS

#endif
