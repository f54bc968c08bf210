/* Checks that an input is well formed, and indexes the items whose end the decoder cannot compute
 * from their head: marks (the content of a tag 28) and items of indefinite length. */
#ifndef CBOR_SCANNER_H
#define CBOR_SCANNER_H

#include "extensions/cbor/item.h"

typedef struct extent {
    const uint8_t *start; /* just past the tag or the indefinite-length head */
    const uint8_t *end;   /* just past the item, including its break code */
    size_t child_count;   /* of an indefinite length: its items or chunks */
    bool is_built;        /* of a mark; for the decoder's use */
} extent;

typedef struct extent_list {
    vector extents; /* in order of `start` */
    size_t hint;    /* the index that follows the latest lookup */
} extent_list;

/* The zero value is empty. */
typedef struct input_index {
    extent_list marks, indefinite_items;
} input_index;

typedef enum scan_result {
    SCAN_OK,
    SCAN_TRUNCATED,
    SCAN_MALFORMED,
    SCAN_OVER_LIMIT,
    SCAN_NO_MEMORY
} scan_result;

/* Indexes the one item at `input`, with at most `max_extents` extents. After an error `input` is
 * at the offending item. */
scan_result scanner_build_index(input_index *index, reader *input, size_t max_extents);
void scanner_free_index(input_index *index);

/* The extent that begins at `start`, which must exist. Constant time in input order. */
extent *scanner_find_extent(extent_list *list, const uint8_t *start);

/* Advances over one item of the indexed input, without reading inside any extent. */
void scanner_skip_item(input_index *index, reader *input);

#endif
