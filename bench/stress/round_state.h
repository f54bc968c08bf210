/* The state of one round. Its main isolate supervises one worker isolate in each slot. Workers
 * mutate their heaps, send messages to each other, and start tasks. */
#ifndef BENCH_STRESS_ROUND_STATE_H
#define BENCH_STRESS_ROUND_STATE_H

#include "message_record.h"

enum { MAX_WORKERS = 5, MAX_PENDING_TASKS = 12 };

typedef struct round_state round_state;

/* State that survives a restart. A slot has at most one worker at a time. */
typedef struct worker_slot {
    round_state *round;
    size_t index;
    char name[16];
    mutator_options mutator;
    cay_isolate_options isolate;

    /* Owned by the worker, and by the supervisor between workers. */
    rng_state rng;
    uint64_t serial;
    cay_status planned_failure;
    size_t unfinished; /* calls and jobs still pending at exit */

    /* Owned by the supervisor. */
    cay_port inbox;
    bool killed, paused, stopped;
} worker_slot;

/* The supervisor's state for its API probe (api_probe.h). */
typedef struct probe_slot {
    cay_port inbox; /* zero while there is none */
    bool killed;
    size_t pending_callbacks; /* owned by the probe until it exits */
} probe_slot;

struct round_state {
    round_kind kind;
    rng_state rng; /* owned by the supervisor */
    uint64_t end_time;
    size_t slot_count;
    worker_slot slots[MAX_WORKERS];
    size_t max_message_bytes; /* fits the smallest heap */
    probe_slot probe;
    cay_task tick;
    size_t pending_pings;
};

typedef struct worker worker;

typedef enum task_kind { TASK_NONE, TASK_TIMER, TASK_CALL, TASK_JOB, TASK_CHILD } task_kind;

/* A task that a worker has started. */
typedef struct pending_task {
    task_kind kind;
    worker *owner;
    uint64_t stamp; /* also in its managed context */
    cay_task task;
    message_record *record;
    uint64_t deadline; /* it may neither fire nor time out earlier */
    cay_port child;
    int64_t progress;
    bool cancelled;
} pending_task;

struct worker {
    worker_slot *slot;
    mutator *mutator;
    cay_task tick;
    uint64_t last_serials[MAX_WORKERS + 1]; /* the last is the foreign thread's */
    pending_task tasks[MAX_PENDING_TASKS];
};

CAY_RECORD(worker_arguments, CAY_RAW(worker_slot *, slot));

/* supervisor.c. run_supervisor and run_ping_pong are entry functions that take the round_state. */
void run_supervisor(void *argument);
bool look_up_worker(size_t index, cay_port *inbox); /* false while the slot is empty; any thread */

/* worker.c */
void run_worker(void *arguments);
envelope *create_message_for_worker(worker *self,
                                    bool sendable); /* NULL if the chosen slot is empty */

/* pending_tasks.c */
void start_random_task(worker *self);
void cancel_random_tasks(worker *self);

/* job.c: a job or child isolate that checks a message, mutates its heap, and ends with the
 * expected_status of the message record. With CAY_KILLED it runs until it is cancelled or
 * killed. */
enum { JOB_PROGRESS_STEPS = 3 };
void *run_offloaded_job(void *message);
void run_child_job(void *message);

/* local_ports.c: checks of one isolate's own ports. */
void check_bounded_port(mutator *m, size_t bytes);
void check_proxy(mutator *m);

/* api_probe.c */
void start_probe(probe_slot *slot, uint64_t seed);

/* ping_pong.c */
void run_ping_pong(void *argument);

#endif
