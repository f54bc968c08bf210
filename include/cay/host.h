/* Embedding: an isolate on a thread that runs a host event loop, such as a UI toolkit's.
 *
 * After cay_attach the thread can use the whole API. Cay's callbacks run only inside cay_pump. The
 * host calls that when the descriptor is readable or the wake callback has run, and when
 * cay_pump_timeout has passed. A program that only wants a heap need never pump. */
#ifndef CAY_HOST_H
#define CAY_HOST_H

#include <cay/isolate.h>

CAY_BEGIN_DECLS

typedef struct cay_attach_options {
    cay_run_options run;
    /* Called, on any thread, when a pump is due sooner than cay_pump_timeout last returned. It must
     * only signal the host's loop, and not call Cay. It does not cover I/O on the isolate's libuv
     * loop, which needs the descriptor. It is not called after cay_detach returns. */
    void (*wake)(void *context);
    void *wake_context;
} cay_attach_options;

/* Makes the calling thread an isolate, until cay_detach. Returns CAY_INVALID if it already is one.
 * `options` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_attach(const cay_attach_options *options);

/* Ends the isolate, kills all that descend from it, waits for them, and frees everything. Returns
 * the reason if the isolate had failed, else CAY_OK. Inside a callback or guard it returns
 * CAY_INVALID and does nothing. */
CAY_API cay_status cay_detach(void);

/* A descriptor that is readable whenever a pump is due sooner than cay_pump_timeout last returned.
 * Poll it, level-triggered, but neither read nor close it. It is valid until cay_detach. */
CAY_API CAY_MUST_USE cay_status cay_pump_descriptor(int *descriptor);

/* How long the host may sleep before it pumps: 0 if work is pending, CAY_FOREVER if there is no
 * timer. */
CAY_API uint64_t cay_pump_timeout(void);

/* Runs the callbacks that are ready, and never waits. It starts none after `budget` has passed,
 * except that it always makes some progress. A callback may pump again, as a modal dialog does; a
 * port's handler or a timer that is running is not entered twice.
 *
 * Returns CAY_OK while the isolate lives. Once it has failed, been killed, exited or finished
 * stopping, its ports are closed, its watchers are notified, and every pump returns the reason
 * (CAY_STOPPED in place of CAY_OK). Its heap stays usable until cay_detach. */
CAY_API cay_status cay_pump(uint64_t budget);

/* Whether anything would keep a spawned isolate alive: for a host that quits when work is done. */
CAY_API bool cay_has_work(void);

CAY_END_DECLS

#endif
