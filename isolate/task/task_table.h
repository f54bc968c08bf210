/* The state of an isolate's pending tasks: their table, deadline heap and queues. */
#ifndef ISOLATE_TASK_TASK_TABLE_H
#define ISOLATE_TASK_TASK_TABLE_H

#include "base/deadline_heap.h"
#include <sys/queue.h>

typedef TAILQ_HEAD(task_list, task) task_list;

/* How cay_inspect counts a task. */
typedef enum task_category {
    TASK_OTHER,
    TASK_TIMER,
    TASK_CALL,
    TASK_WATCH,
    TASK_JOB,
    TASK_CATEGORY_COUNT
} task_category;

typedef struct isolate_tasks {
    uint32_t count, keeping_alive;
    uint32_t capacity, serial;
    uint32_t first_free, first_high_free; /* two lists: of the low slots, and of the others */
    task_list due;                        /* to be called back */
    /* Exit completions: those that wait for the ports' watermark, and those for the next round. */
    task_list held, arriving;
    struct task_slot *slots;
    deadline_heap timers; /* with the capacity of `slots` */
    uint64_t origin;      /* of the tasks that the running callback starts */
    uint32_t alive_by_category[TASK_CATEGORY_COUNT]; /* any thread may read them */
} isolate_tasks;

/* Shared by the isolates that have never had a task, so that reading the state needs no test. */
extern const isolate_tasks no_tasks;

#endif
