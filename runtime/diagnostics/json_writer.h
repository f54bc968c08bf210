/* Writing JSON quickly, to a file that only the calling thread is using. Any thread. */
#ifndef RUNTIME_DIAGNOSTICS_JSON_WRITER_H
#define RUNTIME_DIAGNOSTICS_JSON_WRITER_H

#include <cay/inspect.h>
#include <string.h>

static inline void json_put(FILE *to, const char *text) { fputs_unlocked(text, to); }

static inline void json_text(FILE *to, const char *text) {
    cay_write_json_string(to, text, strlen(text));
}

/* `before`, then the number. */
void json_number(FILE *to, const char *before, uint64_t number);

#endif
