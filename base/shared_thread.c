/* The thread-local hook behind shared_thread_leave. */
#include "base/shared_thread.h"

__thread cay_status (*shared_thread_hand_off)(void);
