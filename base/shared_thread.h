/* Lets any layer leave a thread that lightweight isolates share, before it blocks or starts work
 * that is longer than a time slice. */
#ifndef BASE_SHARED_THREAD_H
#define BASE_SHARED_THREAD_H

#include <cay/status.h>

/* Set by the scheduler while other isolates depend on the calling thread. */
extern __thread cay_status (*shared_thread_hand_off)(void);

/* Gives the isolates that share this thread to another one; the caller continues on this one.
 * Does nothing on any other thread. Fails with CAY_NO_THREADS or CAY_NO_MEMORY, which a caller that
 * only computes can ignore. */
static inline cay_status shared_thread_leave(void) {
    return shared_thread_hand_off ? shared_thread_hand_off() : CAY_OK;
}

#endif
