/* The modes that the CAY_DEBUG environment variable turns on. Any thread. */
#ifndef HEAP_DEBUG_H
#define HEAP_DEBUG_H

#include "base/atomics.h"
#include "base/error.h"

enum {
    DEBUG_VERIFY = 1,
    DEBUG_STRESS = 2,
    DEBUG_INTERLEAVE = 4,
    DEBUG_PACK = 8,  /* lightweight isolates are packed as often as they can be */
    DEBUG_ASAN = 64, /* the program uses AddressSanitizer */
    DEBUG_DETECTS_STALE = DEBUG_STRESS | DEBUG_ASAN,
    DEBUG_READ = 32,       /* the environment has been read */
    DEBUG_LIGHTWEIGHT = 16 /* every spawned isolate is lightweight */
};

extern unsigned debug_modes; /* 0 until the environment has been read */

/* Aborts on an unknown word. */
unsigned debug_read_modes(void);

static inline unsigned debug_get_modes(void) {
    unsigned modes = load_relaxed(&debug_modes);
    return (likely(modes) ? modes : debug_read_modes()) & ~DEBUG_READ;
}

#endif
