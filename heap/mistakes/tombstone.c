/* Writes and explains tombstones.
 *
 *   bits 48-63 and 0-15  0xd6d6     bits 32-47  type     bits 24-31  shape     bits 16-23  fate */
#include "heap/mistakes/tombstone.h"

#include "base/asan.h"
#include "heap/memory/arena.h"
#include <stdio.h>
#include <stdlib.h>

static constexpr uint64_t PATTERN = 0xd6d600000000d6d6;
static constexpr uint64_t PATTERN_MASK = 0xffff000000000000;
enum { TYPE_SHIFT = 32, SHAPE_SHIFT = 24, FATE_SHIFT = 16 };

void tombstone_fill(void *start, size_t bytes, uint64_t header, object_fate fate) {
    uint64_t word = PATTERN | (uint64_t)header_type(header) << TYPE_SHIFT |
                    (uint64_t)header_shape(header) << SHAPE_SHIFT | (uint64_t)fate << FATE_SHIFT;
    for (size_t i = 0; i < bytes / WORD_BYTES; i++) ((cay_word_ *)start)[i] = word;
}

void tombstone_poison_unmarked(const block *b) {
    if (!asan_is_present() || b->arena->is_region) return;
    const uint64_t *marks = block_marks(b);
    if (b->large) {
        if (!marks[0]) asan_poison(b->base, block_used(b));
        return;
    }
    for (size_t first, end = 0;
         (first = bitmap_find(marks, end, BLOCK_WORDS, false)) < BLOCK_WORDS;) {
        end = bitmap_find(marks, first, BLOCK_WORDS, true);
        asan_poison(b->base + first * WORD_BYTES, (end - first) * WORD_BYTES);
    }
}

void tombstone_fill_unmarked(const block *b, unsigned modes, object_fate fate) {
    const uint64_t *live = block_live(b);
    cay_word_ *words = (cay_word_ *)(void *)b->base;
    for (size_t index = 0; modes & DEBUG_STRESS && index < BLOCK_WORDS &&
                           (index = bitmap_find(live, index, BLOCK_WORDS, true)) < BLOCK_WORDS;) {
        /* The owner may be writing a marked object's hash, so that one's header is not read. */
        if (bitmap_test(block_marks(b), index)) {
            index = b->large ? BLOCK_WORDS : bitmap_find(block_marks(b), index, BLOCK_WORDS, false);
            continue;
        }
        bool has_moved = header_shape(words[index]) == SHAPE_FORWARDED;
        uint64_t header = has_moved ? *header_of((void *)(uintptr_t)words[index]) : words[index];
        tombstone_fill(&words[index], header_bytes(header), header, has_moved ? FATE_MOVED : fate);
        index += header_bytes(header) / WORD_BYTES;
    }
    tombstone_poison_unmarked(b);
}

/* The low bits are not compared: the word may have been used as the base of a field's address. */
bool tombstone_is_valid(uint64_t word) {
    uint8_t fate = (uint8_t)(word >> FATE_SHIFT), shape = (uint8_t)(word >> SHAPE_SHIFT);
    return (word & PATTERN_MASK) == (PATTERN & PATTERN_MASK) && fate && fate <= FATE_FREED &&
           shape && shape <= CAY_SHAPE_STRING_;
}

size_t tombstone_get_type_index(uint64_t word) {
    return (size_t)(uint16_t)(word >> TYPE_SHIFT) + (uint8_t)(word >> SHAPE_SHIFT);
}

void tombstone_abort(uint64_t word, const char *action, const void *address) {
    static const char keep_object[] =
        "A pointer in a global, in malloc memory or in a C++ container or capture needs cay_retain "
        "or cay::ref. One from cay_chars, cay_data or cay_raw is held only until its function "
        "returns: return the object instead.";
    static const char *const descriptions[][2] = {
        [FATE_COLLECTED] = {"died in a collection", keep_object},
        [FATE_MOVED] = {"moved in a collection", keep_object},
        [FATE_ISOLATE_ENDED] = {"died with its isolate",
                                "Send the object, or keep it with cay_retain."},
        [FATE_FREED] = {"died or was disposed",
                        "A pointer from cay_data is held only until its function returns: return "
                        "the buffer instead, or keep it with cay_retain or cay_claim_new."}};
    uint64_t header = type_identity((uint8_t)(word >> SHAPE_SHIFT), (uint16_t)(word >> TYPE_SHIFT));
    const char *const *description = descriptions[(uint8_t)(word >> FATE_SHIFT)];
    fprintf(stderr, "cay: %s (%p) to a %s that %s.\n%s\n", action, address,
            cay_type_of_header_(header)->name, description[0], description[1]);
    abort();
}
