/* Parallel map and reduce: one task that spreads the items of a collection over the offload
 * workers. */
#ifndef CAY_PARALLEL_H
#define CAY_PARALLEL_H

#include <cay/task.h>

CAY_BEGIN_DECLS

/* Runs in a worker, under the rules of a cay_work, and returns the result for one item. */
typedef void *cay_mapper(void *item, size_t index, void *argument);

/* Runs in a worker, and combines the results of two adjacent runs of items. It must be associative,
 * but need not be commutative. It may modify and return `left`. */
typedef void *cay_reducer(void *left, void *right, void *argument);

typedef struct cay_parallel_options {
    /* With a reducer, the task's result is all results combined in index order, or NULL for no
     * items. Without one, it is a cay_array of the results. */
    cay_reducer *reduce;
    /* Passed to both functions: a frozen value in place, any other as a copy for each worker. */
    const void *argument;
    /* Called with the task's context and an integer: the sum over all items of the latest integer
     * that the item's mapper gave to cay_progress, or of 1 for a finished item that gave none.
     * Superseded sums are dropped; the last one precedes a successful completion. */
    cay_handler *progress;
    /* As in cay_offload_options. `on_cancel` is also called when a mapper or reducer has failed. */
    bool cooperative;
    cay_callback *on_cancel;
} cay_parallel_options;

/* Starts a task that calls `map` on every item. `items` is a cay_array, a cay_list, or
 * cay_from_int(n) for the integers 0 to n - 1. Frozen items are read in place; others are sent
 * in chunks before this returns, so an object that many items share is copied many times, and an
 * error may leave some of their buffers transferred. Workers steal items from each other, so uneven
 * items balance.
 *
 * The first failure of `map` or `reduce` stops the other workers and is the task's status.
 * cay_cancel stops them all. Fails as cay_offload does. `options` and `task` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_parallel_map(cay_mapper *map, const void *items, cay_done *done,
                                                 void *context, const cay_parallel_options *options,
                                                 cay_task *task);

/* As cay_parallel_map, but blocks as cay_offload_wait does, so no progress is reported. */
CAY_API CAY_MUST_USE cay_status cay_parallel_map_wait(cay_mapper *map, const void *items,
                                                      const cay_parallel_options *options,
                                                      uint64_t timeout, void **result);

CAY_END_DECLS

#endif
