/* Holds the heap layer's locks across a fork. None of them nests inside another. */
#include "heap/fork.h"

#include "heap/state.h"

void heap_handle_fork(heap *h, fork_phase phase) {
    publications_handle_fork(phase);
    holders_handle_fork(phase);
    areas_handle_fork(phase);
    extents_handle_fork(phase);
    remote_release_handle_fork(phase);
    types_handle_fork(phase);
    if (!h || phase != FORK_CHILD) return;
    /* The work that GC workers were requested for is still shared, and the owner takes it. */
    h->shared.requested_worker_count = 0;
    h->shared.references = 1;
}
