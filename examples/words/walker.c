/* The walker finds the regular files and replies to each worker's call with a batch of ranges. It
 * runs ahead of the workers, so that the total is soon known. When it ends, their calls fail, which
 * tells them that no work is left. */
#include "words.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BATCH_BYTES = 1 << 20,
    OPEN_COST_BYTES = 4096, /* opening a file takes about as long as counting this much */
};

CAY_RECORD(walk, CAY_REF(cay_list, directories), /* yet to be read */
           CAY_REF(cay_list, batches),           /* full, and not yet requested */
           CAY_REF(file_range, batch),           /* being filled */
           CAY_REF(progress, found),             /* since the last full batch */
           CAY_FIELD(int64_t, batch_bytes));

/* Replies to calls until the batches run out or none comes within the timeout. */
static void serve_batches(walk *self, uint64_t timeout) {
    void *request;
    while (cay_length(self->batches) && cay_receive(cay_self(), timeout, &request) == CAY_OK)
        require_ok(cay_send(((cay_request *)request)->reply, cay_list_pop(self->batches)));
}

static void finish_batch(walk *self) {
    if (!self->batch) return;
    cay_list_push(self->batches, self->batch);
    send_to_main(self->found);
    cay_set(self, batch, NULL);
    cay_set(self, found, cay_new(progress));
    self->batch_bytes = 0;
}

static void add_file(walk *self, cay_string *path, int64_t size) {
    self->found->files_found++;
    self->found->bytes_found += size;
    int64_t start = 0;
    do {
        bool is_last = size - start <= BATCH_BYTES;
        file_range *range = cay_new(file_range);
        cay_set(range, next, self->batch);
        cay_set(range, path, path);
        range->start = start;
        range->end = is_last ? INT64_MAX : start + BATCH_BYTES;
        cay_set(self, batch, range);
        self->batch_bytes += is_last ? size - start + OPEN_COST_BYTES : BATCH_BYTES;
        if (self->batch_bytes >= BATCH_BYTES) finish_batch(self);
        serve_batches(self, 0);
        start = range->end;
    } while (start < size);
}

/* Returns whether it is a regular file or a directory. */
static bool add_path(walk *self, cay_string *path, const struct stat *info) {
    if (S_ISREG(info->st_mode))
        add_file(self, path, info->st_size);
    else if (S_ISDIR(info->st_mode))
        cay_list_push(self->directories, path);
    else
        return false;
    return true;
}

static void read_directory(walk *self, cay_string *path) {
    int descriptor = open_path(path, O_RDONLY | O_DIRECTORY);
    DIR *directory = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!directory) {
        report_path_error(path, strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return;
    }
    const char *name = cay_chars(path), *slash = name[cay_length(path) - 1] == '/' ? "" : "/";
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        cay_string *child = cay_string_format("%s%s%s", name, slash, entry->d_name);
        struct stat info;
        if (fstatat(descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
            add_path(self, child, &info);
        else
            report_path_error(child, strerror(errno));
    }
    if (errno) report_path_error(path, strerror(errno));
    closedir(directory);
}

void walker_start(void *paths) {
    walk *self = cay_new(walk);
    cay_set(self, directories, cay_list_new());
    cay_set(self, batches, cay_list_new());
    cay_set(self, found, cay_new(progress));
    for (size_t i = 0; i < cay_length(paths); i++) {
        cay_string *path = cay_list_get(paths, i);
        struct stat info;
        if (stat(cay_chars(path), &info) != 0)
            report_path_error(path, strerror(errno));
        else if (!add_path(self, path, &info))
            report_path_error(path, "Not a regular file or a directory");
    }
    while (cay_length(self->directories)) read_directory(self, cay_list_pop(self->directories));
    finish_batch(self);
    serve_batches(self, CAY_FOREVER);
    send_to_main(isolate_stats_new());
}
