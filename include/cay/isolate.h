/* Isolates: starting, controlling and watching them.
 *
 * An isolate is identified by its inbox: a port that it owns from its start to its end. The inbox
 * begins with no handler, so messages wait there for cay_listen(cay_self(), ...) or cay_receive.
 *
 * An isolate runs its entry function and then its loop. It finishes when nothing keeps it alive: no
 * port with a handler, no pending task, no open stream and no active handle on its libuv loop. Its
 * children do not keep it alive. When it ends, for whatever reason, its clean-ups run, all it had
 * open is closed, its heap is freed, and then its watchers get the reason:
 *
 *   CAY_OK          it finished, was stopped in time, or called cay_exit
 *   CAY_FAILED      it called cay_fail
 *   CAY_NO_MEMORY   it exceeded its memory limit, or the system refused it memory
 *   CAY_KILLED      it was killed, or outlasted the grace of a stop
 *   another status  it hit that error, such as CAY_OUT_OF_RANGE or CAY_DISPOSED */
#ifndef CAY_ISOLATE_H
#define CAY_ISOLATE_H

#include <cay/memory.h>
#include <cay/port.h>

CAY_BEGIN_DECLS

typedef void cay_entry(void *argument);

/* What becomes of an isolate when its parent ends. */
typedef enum cay_bond {
    /* Killed if the parent failed or was killed, and stopped before it if it is stopped. Otherwise
     * it continues, as a child of the parent's parent. */
    CAY_LINKED,
    /* Killed however the parent ends: for workers that wait for requests. */
    CAY_DEPENDENT,
    /* Continues regardless. */
    CAY_INDEPENDENT
} cay_bond;

typedef struct cay_isolate_options {
    const char *name;      /* for messages; copied, up to 63 bytes. Default: "unnamed" */
    cay_heap_options heap; /* the memory limit, pause target and so on */
    size_t inbox_bound;    /* as cay_port_options.bound */
    size_t stack_size;     /* of a spawned isolate's thread. Default: 1 MiB */
    cay_bond bond;
    /* Runs the isolate on a few shared threads, in place of a thread of its own. The API is the
     * same and the heap is private, but the thread may change between callbacks. See
     * docs/lightweight.md. */
    bool lightweight;
} cay_isolate_options;

typedef struct cay_run_options {
    cay_isolate_options main;     /* the first isolate */
    unsigned workers;             /* the most offload workers. Default: one per core */
    cay_heap_options worker_heap; /* the heap of each */
    /* The most bytes of one isolate's jobs that may wait, beyond one job for each worker. While its
     * undelivered results exceed half of this, its queued jobs do not start. Default: 256 MiB. */
    size_t offload_bound;
} cay_run_options;

/* Makes the calling thread an isolate that runs `entry(argument)`; the argument is passed through.
 * Returns when that isolate and all that descend from it have ended and everything is freed. The
 * result is the first isolate's reason for ending, or why it could not start. It can be called
 * again, and on several threads at once, but not from an isolate. `options` may be NULL. */
CAY_API cay_status cay_run(cay_entry *entry, void *argument, const cay_run_options *options);

/* Starts an isolate, in which `entry` gets a copy of `message`. Its inbox can be sent to at once.
 * Fails as cay_send does for a bad message, and with CAY_NO_THREADS or CAY_NO_MEMORY. `options` and
 * `isolate` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_spawn(cay_entry *entry, const void *message,
                                          const cay_isolate_options *options, cay_port *isolate);

/* The current isolate's inbox, or the zero port on a thread that is not an isolate. */
CAY_API cay_port cay_self(void);

/* The inbox of the isolate that spawned this one or offloaded this job, or the zero port. */
CAY_API cay_port cay_parent(void);

/* The current isolate's name, valid until it ends. */
CAY_API const char *cay_isolate_name(void);

/* The current isolate's libuv loop, created on first need. A lightweight isolate that asks for it
 * keeps a thread from then on. Active referenced handles keep the isolate alive. Handles still open
 * at its end are closed with no callback, so their memory must last until then; or close them in
 * cay_at_exit. A raw libuv callback has no guard: see cay_guarded. */
struct uv_loop_s;
CAY_API CAY_MUST_USE cay_status cay_loop(struct uv_loop_s **loop);

/* Control. Any thread may call these, and no queue delays the request. Each returns at once, with
 * CAY_CLOSED if the isolate has ended, or CAY_INVALID for a port that is not an inbox. */

/* Asks the isolate to finish, and kills it if it has not within `grace` nanoseconds.
 *
 * 1. Its open ports reject further messages, but deliver those that are queued. Those that have a
 *    handler still accept messages from its descendants.
 * 2. Once the handlers have had the queued messages, its cay_on_stop callback runs. Whatever it
 *    opens or starts from then on works as usual.
 * 3. Its calls, jobs and streams complete as usual. Its watches no longer keep it alive, and its
 *    timers only while it owes a reply and they are due within the grace.
 * 4. When nothing keeps it alive, its CAY_LINKED children are stopped, with the same deadline, one
 *    at a time in reverse order of starting. If they would outlast the grace that way, those that
 *    have the same entry function stop concurrently.
 * 5. It ends after them, and its callbacks run until then. It outlives the grace by up to 250 ms to
 *    end after a child that is killed at the deadline. */
CAY_API cay_status cay_stop(cay_port isolate, uint64_t grace);

/* Ends the isolate at its next allocation refill, cay_poll, blocking call or return to its loop.
 * Code that does none of these runs on: no thread is ever cancelled. */
CAY_API cay_status cay_kill(cay_port isolate);

/* A paused isolate starts no callback and returns from no blocking call. Its ports go on queueing,
 * it answers pings, a kill ends it and a stop resumes it. Pauses do not nest. */
CAY_API cay_status cay_pause(cay_port isolate);
CAY_API cay_status cay_resume(cay_port isolate);

/* Sets the callback that runs, once, when the current isolate is asked to stop. */
CAY_API cay_status cay_on_stop(cay_callback *callback, void *context);

/* Whether the current isolate has been asked to stop: for loops that compute. */
CAY_API bool cay_stopping(void);

/* Starts a task that completes with CAY_OK when the isolate is next in its loop, in a blocking call
 * or in cay_poll; else with CAY_TIMED_OUT or CAY_CLOSED. */
CAY_API cay_status cay_ping(cay_port isolate, uint64_t timeout, cay_done *done, void *context,
                            cay_task *task);

/* As cay_ping, but waits for the result. */
CAY_API CAY_MUST_USE cay_status cay_ping_wait(cay_port isolate, uint64_t timeout);

/* Watching. */

/* Starts a task that completes when the isolate has ended, with its reason and result, after the
 * handlers have had all that it sent to this isolate. A result goes only to the first watch or
 * join, and is kept until there is one. A watch may be set after the end. Only once 4096 later
 * isolates have failed is a reason discarded, and reported as CAY_CLOSED.
 *
 * Any other port can be watched too: the task completes with CAY_CLOSED when it closes. */
CAY_API cay_status cay_watch(cay_port isolate, cay_done *done, void *context, cay_task *task);

/* As cay_watch, but waits and returns the reason, or CAY_TIMED_OUT. No callback runs meanwhile.
 * `result` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_join(cay_port isolate, uint64_t timeout, void **result);

CAY_END_DECLS

#endif
