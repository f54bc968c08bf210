/* Resources that hold file descriptors. */
#include "isolate/io/descriptor.h"

#include "heap/objects/resource.h"
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/io_error.h"
#include "isolate/io/transport.h"
#include <stdlib.h>
#include <string.h>

static void destroy_descriptor(void *native) {
    descriptor *entry = native;
    if (entry->path[0] && entry->path_owner == getpid()) unlink(entry->path);
    if (entry->fd >= 0) {
        fd_close(entry->fd);
        descriptor_pressure_count(-1);
    }
    read_buffer_clear(&entry->unread);
    write_queue_clear(&entry->queued);
    transport_free(entry->transport);
    free(entry);
}

void descriptor_restore(descriptor *entry, int fd) {
    descriptor_pressure_count(1);
    store_relaxed(&entry->fd, fd);
}

descriptor *descriptor_new(int fd, fd_traits traits, const char *path) {
    size_t path_length = path ? strlen(path) : 0;
    descriptor *entry = calloc(1, sizeof *entry + path_length + 1);
    if (!entry) {
        if (path) unlink(path);
        fd_close(fd);
        error_set(CAY_NO_MEMORY, "cannot allocate a descriptor (%zu bytes)", sizeof *entry);
        return nullptr;
    }
    entry->fd = -1;
    entry->traits = traits;
    if (fd >= 0) descriptor_restore(entry, fd);
    if (path) {
        entry->path_owner = getpid();
        memcpy(entry->path, path, path_length + 1);
    }
    return entry;
}

cay_status descriptor_wrap(descriptor *entry, cay_resource **resource) {
    if (!entry) return CAY_NO_MEMORY;
    if (entry->fd >= 0) descriptor_pressure_check(entry->fd);
    *resource = resource_new_unless_refused(entry, destroy_descriptor);
    if (*resource) return CAY_OK;
    destroy_descriptor(entry);
    return CAY_NO_MEMORY;
}

cay_status descriptor_create_resource(int fd, fd_traits traits, const char *path,
                                      cay_resource **resource) {
    return descriptor_wrap(descriptor_new(fd, traits, path), resource);
}

static cay_status report_taken(const char *call) {
    error_set(CAY_CLOSED, "%s: a stream has taken the descriptor out of this resource", call);
    return CAY_CLOSED;
}

cay_status descriptor_find(const char *call, const cay_resource *resource, descriptor **found,
                           int *fd) {
    if (!cay_resource_has_destructor(resource, destroy_descriptor)) {
        error_set(CAY_INVALID, "%s: %p is not a resource that holds a descriptor", call,
                  (const void *)resource);
        return CAY_INVALID;
    }
    *found = cay_native(resource);
    *fd = load_relaxed(&(*found)->fd);
    return *fd < 0 ? report_taken(call) : CAY_OK;
}

cay_status descriptor_take(const char *call, const cay_resource *resource, descriptor **found,
                           int *fd) {
    cay_status status = descriptor_find(call, resource, found, fd);
    if (status) return status;
    if ((*found)->traits.kind == FD_LISTENER)
        return error_set(CAY_INVALID, "%s: descriptor %d is a listener", call, *fd);
    *fd = exchange(&(*found)->fd, -1);
    if (*fd < 0) return report_taken(call);
    descriptor_pressure_count(-1);
    return CAY_OK;
}

cay_status cay_descriptor_adopt(int fd, cay_resource **resource) {
    ISOLATE_OR_ABORT();
    if (!resource) return NULL_ARGUMENT(resource);
    fd_traits traits;
    int error = fd_get_traits(fd, &traits);
    if (error) return io_error(error, "cay_descriptor_adopt: `fd` is %d", fd);
    descriptor_pressure_check(fd);
    /* The resource receives `fd` last, so that a failed allocation does not close it. */
    descriptor *entry = descriptor_new(-1, traits, nullptr);
    cay_status status = descriptor_wrap(entry, resource);
    if (!status) descriptor_restore(entry, fd);
    return status;
}

int cay_descriptor_number(const cay_resource *resource) {
    descriptor *entry;
    int fd;
    return descriptor_find(__func__, resource, &entry, &fd) ? -1 : fd;
}
