/* Parses CAY_DEBUG. */
#include "heap/debug.h"

#include "base/asan.h"
#include <stdlib.h>
#include <string.h>

unsigned debug_modes;

unsigned debug_read_modes(void) {
    static const struct {
        const char *name;
        unsigned modes;
    } known[] = {{"verify", DEBUG_VERIFY},
                 {"stress", DEBUG_STRESS | DEBUG_INTERLEAVE},
                 {"interleave", DEBUG_INTERLEAVE},
                 {"pack", DEBUG_PACK},
                 {"lightweight", DEBUG_LIGHTWEIGHT}};
    static const char separators[] = ", ";
    unsigned modes = DEBUG_READ | (asan_is_present() ? DEBUG_ASAN : 0);
    for (const char *word = secure_getenv("CAY_DEBUG");
         word && *(word += strspn(word, separators));) {
        size_t length = strcspn(word, separators), i = 0;
        while (strlen(known[i].name) != length || strncmp(word, known[i].name, length) != 0)
            if (++i == sizeof known / sizeof *known)
                error_abort("CAY_DEBUG: \"%.*s\" is not verify, stress, interleave, pack or "
                            "lightweight",
                            (int)length, word);
        modes |= known[i].modes;
        word += length;
    }
    store_relaxed(&debug_modes, modes);
    return modes;
}
