/* Frozen areas, their holders and their names, for diagnostics. An area is identified by its start
 * address. Any thread, unless a call takes a heap. Visitors run under a lock, and must not use Cay.
 */
#ifndef HEAP_FROZEN_SURVEY_H
#define HEAP_FROZEN_SURVEY_H

#include "heap/frozen/range.h"
#include "heap/heap.h"

typedef struct area_summary {
    const void *start, *root;
    size_t bytes;
} area_summary;

/* The area of a frozen pointer that the caller holds. */
area_summary frozen_describe_area(const void *pointer);

typedef void area_visitor(void *context, const area_summary *);
void frozen_visit_areas(area_visitor *, void *context);
void frozen_visit_held_areas(const heap *, area_visitor *, void *context);

/* `owner` is that of the holding heap. The area may have been freed since. */
typedef void holding_visitor(void *context, const void *start, const void *owner);
void frozen_visit_holdings(holding_visitor *, void *context);

typedef void publication_visitor(void *context, const void *start, const char *name);
void frozen_visit_publications(publication_visitor *, void *context);

#endif
