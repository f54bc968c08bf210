/* Path watches. inotify follows inodes, so a watch has two handles: one on the parent directory,
 * which sees the name being created, replaced or removed, and one on what the path resolves to. */
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/watch_loop.h"
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under the watch loop's lock. libuv frees it later than the task. */
typedef struct path_handles {
    uv_fs_event_t parent, target;
    int open_count;
    subscription *subscription;
    const char *name; /* the last component of `path` */
    char path[];      /* absolute, so that it survives chdir */
} path_handles;

typedef struct path_watch {
    subscription subscription;
    path_handles *handles;
} path_watch;

static void on_event(uv_fs_event_t *handle, const char *name, int, int) {
    path_handles *handles = handle->data;
    if (handle == &handles->target || !name || !strcmp(name, handles->name))
        subscription_notify(handles->subscription);
}

/* Returns 0 or an errno. libuv opens its inotify descriptor for the first handle. */
static int start_handle(uv_fs_event_t *handle, const char *path) {
    stdio_guard_begin();
    int error = -uv_fs_event_start(handle, on_event, path, 0);
    stdio_guard_end();
    return error;
}

static void on_handle_closed(uv_handle_t *handle) {
    path_handles *handles = handle->data;
    if (!--handles->open_count) free(handles);
}

static void close_handles(path_handles *handles) {
    uv_close((uv_handle_t *)&handles->parent, on_handle_closed);
    uv_close((uv_handle_t *)&handles->target, on_handle_closed);
}

static void close_if_foreign(uv_handle_t *handle, void *survivor) {
    if (handle->type != UV_FS_EVENT || uv_is_closing(handle)) return;
    path_handles *handles = handle->data;
    if (handles->subscription->owner != survivor) close_handles(handles);
}

void path_watches_remove_foreign(const isolate *survivor) {
    uv_loop_t *loop;
    if (!watch_loop_get(&loop)) uv_walk(loop, close_if_foreign, (void *)survivor);
}

/* Requires the lock. */
static cay_status open_handles(path_watch *watch, const char *directory, const char *name) {
    uv_loop_t *loop;
    cay_status status = watch_loop_get(&loop);
    if (status) return status;
    size_t path_size = strlen(directory) + strlen(name) + 2;
    path_handles *handles = calloc(1, sizeof *handles + path_size);
    if (!handles) return io_error(ENOMEM, "cay_watch_path: cannot watch \"%s\"", name);
    snprintf(handles->path, path_size, "%s/%s", directory, name);
    handles->name = handles->path + strlen(directory) + 1;
    handles->subscription = &watch->subscription;
    uv_fs_event_init(loop, &handles->parent);
    uv_fs_event_init(loop, &handles->target);
    handles->parent.data = handles->target.data = handles;
    handles->open_count = 2;
    int error = start_handle(&handles->parent, directory);
    if (!error && (error = start_handle(&handles->target, handles->path)) == ENOENT) error = 0;
    if (!error) {
        watch->handles = handles;
        return CAY_OK;
    }
    status = io_path_error(error, "cay_watch_path: cannot watch \"%s\"", handles->path);
    close_handles(handles);
    return status;
}

static cay_status subscribe_watch(path_watch *watch, const char *directory, const char *name) {
    watch_loop_lock();
    cay_status status = open_handles(watch, directory, name);
    watch_loop_unlock();
    return status;
}

/* The path may now resolve to another inode. The callback follows, so it misses no change. */
static void on_due(isolate *self, task *due) {
    path_handles *handles = ((path_watch *)due)->handles;
    watch_loop_lock();
    uv_fs_event_stop(&handles->target);
    start_handle(&handles->target, handles->path);
    watch_loop_unlock();
    subscription_on_due(self, due);
}

static void cancel_watch(isolate *, task *pending) {
    path_handles *handles = ((path_watch *)pending)->handles;
    if (handles) {
        watch_loop_lock();
        close_handles(handles);
        watch_loop_unlock();
    }
    subscription_cancel(pending);
}

static const task_kind watch_kind = {.cancel = cancel_watch,
                                     .on_completion = subscription_on_completion,
                                     .tick = on_due,
                                     .unref_on_stop = true};

cay_status cay_watch_path(const char *path, cay_callback *callback, void *context,
                          cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!path) return NULL_ARGUMENT(path);
    if (!callback) return NULL_ARGUMENT(callback);
    if (!*path || strlen(path) >= PATH_MAX)
        return error_set(CAY_INVALID, "%s: `path` has %zu bytes, not 1 to %d", __func__,
                         strlen(path), PATH_MAX - 1);
    char directory[PATH_MAX];
    if (!realpath(dirname(strdupa(path)), directory))
        return io_path_error(errno, "%s: cannot find the directory of \"%s\"", __func__, path);
    const char *name = basename(strdupa(path));
    task *created;
    cay_status status =
        subscription_new(self, &watch_kind, sizeof(path_watch), callback, context, &created);
    if (status) return status;
    status = subscribe_watch((path_watch *)created, directory, name);
    if (status == CAY_NO_DESCRIPTORS && descriptor_pressure_reclaim(EMFILE))
        status = subscribe_watch((path_watch *)created, directory, name);
    if (!status) return task_return_handle(created, handle);
    task_free(self, created);
    return status;
}
