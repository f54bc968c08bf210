/* Resolves interior pointers to objects. Roots often lie in allocation order, so a search that is
 * just past the previous result continues from there. */
#ifndef HEAP_ROOTS_OBJECT_FINDER_H
#define HEAP_ROOTS_OBJECT_FINDER_H

#include "heap/memory/block.h"

enum { FINDER_WALK_BYTES = 1024 };

typedef struct object_finder {
    void *object;  /* the previous result */
    uintptr_t end; /* of that object */
} object_finder;

/* As block_find_object. No object may move between the calls on one finder. */
static inline void *finder_find_object(object_finder *finder, const void *pointer) {
    uintptr_t address = (uintptr_t)inside(pointer);
    if (address < finder->end && address >= (uintptr_t)header_of(finder->object))
        return finder->object;
    const block *b = block_of(pointer);
    void *object = nullptr;
    if (address - finder->end >= FINDER_WALK_BYTES || finder->end <= (uintptr_t)b->base ||
        b->large) {
        object = block_find_object(b, pointer);
    } else if (bitmap_test(block_live(b), word_in_block(inside(pointer)))) {
        walk w = walk_begin(b, block_live(b));
        w.word = word_in_block((const void *)finder->end);
        while (walk_next(&w) && w.word <= word_in_block(inside(pointer))) continue;
        object = w.object;
    }
    if (object)
        *finder = (object_finder){object,
                                  (uintptr_t)header_of(object) + header_bytes(*header_of(object))};
    return object;
}

#endif
