/* A frame that the unwinder cannot step over, as in code that a JIT has generated. */
#include "tests/cpp/c_frames.h"

void call_without_unwind_table(cay_callback *body) {
    body(nullptr);
    __asm__ volatile(""); /* no tail call */
}
