/* A C frame with a cleanup attribute, compiled with only the flags that the cay target adds. */
#include "tests/cpp/c_frames.h"

#include "tests/isolate/scenario.h"

static void log_event_at(const char *event) { log_event(*event); }

void call_with_cleanup_attribute(cay_callback *body, char event) {
    [[gnu::cleanup(log_event_at), maybe_unused]] char scoped_event = event;
    body(nullptr);
}
