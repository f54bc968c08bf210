/* The state of an attached isolate, whose thread belongs to a host's event loop. */
#ifndef ISOLATE_HOST_H
#define ISOLATE_HOST_H

#include <stdint.h>

typedef struct isolate isolate;

typedef struct isolate_host {
    void (*on_closed)(isolate *);       /* called when a pump has closed the isolate */
    struct host_descriptor *descriptor; /* NULL until first needed */
    uint64_t deadline;                  /* by which the host was last told to pump */
} isolate_host;

/* Has the host pump by `deadline`; 0 means at once. */
void host_pump_by(isolate *, uint64_t deadline);

/* Returns the thread to the host after a pump or a blocking call. */
void host_resume(isolate *);

/* Closes the descriptor that the host polls, if there is one. */
void host_close(isolate *);

/* In a forked child: gives that descriptor's number new kernel objects, and makes it readable. */
void host_reset_after_fork(isolate *);

#endif
