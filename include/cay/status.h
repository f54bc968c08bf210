/* Error codes and error messages. */
#ifndef CAY_STATUS_H
#define CAY_STATUS_H

#include <cay/base.h>

CAY_BEGIN_DECLS

#define CAY_STATUSES(X)                                                                            \
    X(CAY_OK, "success")                                                                           \
    X(CAY_INVALID, "invalid argument")                                                             \
    X(CAY_NO_MEMORY, "out of memory")                                                              \
    X(CAY_OUT_OF_RANGE, "index out of range")                                                      \
    X(CAY_DISPOSED, "resource used after dispose")                                                 \
    X(CAY_UNSENDABLE, "object cannot be sent")                                                     \
    X(CAY_CLOSED, "port is closed")                                                                \
    X(CAY_FULL, "port is full")                                                                    \
    X(CAY_TIMED_OUT, "timed out")                                                                  \
    X(CAY_CANCELLED, "cancelled")                                                                  \
    X(CAY_FAILED, "isolate failed")                                                                \
    X(CAY_KILLED, "isolate was killed")                                                            \
    X(CAY_STOPPED, "isolate was stopped")                                                          \
    X(CAY_NOT_FOUND, "not found")                                                                  \
    X(CAY_EXISTS, "already exists")                                                                \
    X(CAY_NO_THREADS, "out of threads")                                                            \
    X(CAY_NO_DESCRIPTORS, "out of file descriptors")                                               \
    X(CAY_END_OF_STREAM, "end of stream")                                                          \
    X(CAY_IO_ERROR, "input or output error")                                                       \
    X(CAY_DISCONNECTED, "connection lost")                                                         \
    X(CAY_FROZEN, "object is frozen")                                                              \
    X(CAY_DEADLOCK, "deadlock")

#define CAY_STATUS_CODE_(code, text) code,
typedef enum cay_status CAY_ENUM_TYPE_ { CAY_STATUSES(CAY_STATUS_CODE_) } cay_status;

/* A short static description of a status. Any thread. */
CAY_API const char *cay_strerror(cay_status status);

/* The cause of the calling thread's latest error, valid until its next one. Never NULL. */
CAY_API const char *cay_error_detail(void);

CAY_END_DECLS

#endif
