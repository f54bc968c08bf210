/* The calling thread's heap, and errors that fail its isolate. */
#include "heap/current.h"

#include "heap/state.h"

__thread heap *current_heap;

void heap_abort_missing(void) {
    error_abort("a call that needs an isolate was made on a thread that has none: "
                "use cay_run, cay_spawn or cay_attach");
}

void heap_raise(cay_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(status, format, arguments);
    va_end(arguments);
    heap *h = current_heap;
    if (h && !h->stack.top) h->host->raise(h->owner, status);
    error_abort("%s", cay_error_detail());
}
