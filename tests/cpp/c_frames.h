/* C functions for the unwinding tests to pass through. */
#ifndef TESTS_CPP_C_FRAMES_H
#define TESTS_CPP_C_FRAMES_H

#include <cay/cay.h>

CAY_BEGIN_DECLS

/* Calls `body` while a variable with a cleanup attribute, which logs `event`, is in scope. */
void call_with_cleanup_attribute(cay_callback *body, char event);

/* Calls `body` from a frame that has no unwind table. */
void call_without_unwind_table(cay_callback *body);

CAY_END_DECLS

#endif
