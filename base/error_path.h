/* Builds the path to a value for an error message, such as `.inputs[3].file`, from its last step to
 * its first. Header-only, so that extensions can use it. */
#ifndef BASE_ERROR_PATH_H
#define BASE_ERROR_PATH_H

#include <cay/base.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { ERROR_PATH_BYTES = 140, ERROR_PATH_STEP_BYTES = 64 };

/* The zero value is empty. A path that is too long starts with "..." in place of its first steps.
 */
typedef struct error_path {
    char text[ERROR_PATH_BYTES]; /* the path is at its end, before the NUL */
    size_t length;
    bool is_truncated; /* further steps are ignored */
} error_path;

static inline const char *error_path_get_text(const error_path *path) {
    return &path->text[ERROR_PATH_BYTES - 1 - path->length];
}

static inline CAY_PRINTF(2, 3) void error_path_prepend(error_path *path, const char *format, ...) {
    static const char ellipsis[] = "...";
    if (path->is_truncated) return;
    char step[ERROR_PATH_STEP_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(step, sizeof step, format, arguments);
    va_end(arguments);
    path->is_truncated = path->length + strlen(step) + sizeof ellipsis > ERROR_PATH_BYTES;
    const char *prefix = path->is_truncated ? ellipsis : step;
    for (size_t i = strlen(prefix); i--;)
        path->text[ERROR_PATH_BYTES - 1 - ++path->length] = prefix[i];
}

static inline void error_path_prepend_field(error_path *path, const char *field_name) {
    error_path_prepend(path, ".%s", field_name);
}

static inline void error_path_prepend_index(error_path *path, size_t index) {
    error_path_prepend(path, "[%zu]", index);
}

static inline void error_path_prepend_map_entry(error_path *path, bool is_value) {
    error_path_prepend(path, "[%s]", is_value ? "a value" : "a key");
}

#endif
