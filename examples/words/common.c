/* Functions that the walker and the workers share. */
#include "words.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

void send_to_main(const void *message) {
    require_ok(cay_send_wait(cay_parent(), message, CAY_FOREVER));
}

void report_path_error(cay_string *path, const char *reason) {
    path_error *message = cay_new(path_error);
    cay_set(message, path, path);
    cay_set(message, reason, cay_string_new(reason));
    send_to_main(message);
}

isolate_stats *isolate_stats_new(void) {
    cay_heap_stats stats = cay_stats();
    isolate_stats *message = cay_new(isolate_stats);
    cay_set(message, name, cay_string_new(cay_isolate_name()));
    message->young_collections = stats.young_collections;
    message->old_collections = stats.old_collections;
    message->longest_pause = stats.pause_longest;
    return message;
}

/* Opens `name` in `directory`, which it closes. */
static int open_in(int directory, const char *name, int flags) {
    int opened = openat(directory, name, flags | O_CLOEXEC), error = errno;
    if (directory != AT_FDCWD) close(directory);
    errno = error;
    return opened;
}

int open_path(const cay_string *path, int flags) {
    const char *rest = cay_chars(path), *end = rest + cay_length(path), *separator;
    int directory = AT_FDCWD;
    while (end - rest >= PATH_MAX && (separator = memrchr(rest + 1, '/', PATH_MAX - 1))) {
        char part[PATH_MAX];
        memcpy(part, rest, separator - rest);
        part[separator - rest] = '\0';
        directory = open_in(directory, part, O_PATH | O_DIRECTORY);
        if (directory < 0) return -1;
        rest = separator + strspn(separator, "/");
    }
    return open_in(directory, rest, flags);
}
