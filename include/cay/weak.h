/* References that do not keep their targets alive. Neither kind can be sent. */
#ifndef CAY_WEAK_H
#define CAY_WEAK_H

#include <cay/builtins.h>

CAY_BEGIN_DECLS

CAY_BUILTIN_(cay_weak, CAY_SHAPE_SPECIAL_, 5);
CAY_BUILTIN_(cay_weak_map, CAY_SHAPE_SPECIAL_, 6);

/* cay_weak_get gives the target, or NULL once a collection of any generation has found that only
 * weak references lead to it. */
CAY_API cay_weak *cay_weak_new(void *target);
CAY_API void *cay_weak_get(const cay_weak *weak);

/* A map whose keys are objects, compared by identity (anything else is CAY_INVALID). An entry lasts
 * while its key is reachable other than through the entry's own value, and goes in the first
 * collection of the old generation after that. */
CAY_API cay_weak_map *cay_weak_map_new(void);
CAY_API void cay_weak_map_set(cay_weak_map *map, void *key, void *value);
CAY_API void *cay_weak_map_get(const cay_weak_map *map, const void *key); /* NULL if absent */
CAY_API bool cay_weak_map_remove(cay_weak_map *map, const void *key);

CAY_END_DECLS

#endif
