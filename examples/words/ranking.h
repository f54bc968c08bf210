/* Puts words in order, by count and then by bytes, in steps that each take well under a tick:
 * they are sorted in short runs, and the runs are merged as the result is read. */
#ifndef WORDS_RANKING_H
#define WORDS_RANKING_H

#include "words.h"

typedef struct ranking ranking;

/* Ranks the first `top` words of a map of counts, which must not change from now on. */
ranking *ranking_new(cay_map *counts, uint64_t top);

/* Does one step of sorting, and returns false if none was left. */
bool ranking_sort(ranking *self);

/* Once sorted: the next few lines of output, or NULL after the last. */
cay_buffer *ranking_next(ranking *self);

#endif
