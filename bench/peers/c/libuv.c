/* The offload workload of docs/workloads.md on uv_queue_work. Jobs are shared, not copied. */
#include "workload.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

typedef struct {
    uv_work_t request;
    int seq;
    const char *text;
    int64_t answer;
} job;

static int total, started;
static int64_t check;

static void work(uv_work_t *request) {
    job *mine = (job *)request;
    mine->answer = mine->seq + (int64_t)strlen(mine->text);
}

static void start_job(void);

static void done(uv_work_t *request, int status) {
    check += ((job *)request)->answer;
    free(request);
    if (started < total) start_job();
}

static void start_job(void) {
    job *next = check_allocation(malloc(sizeof *next));
    next->seq = started++;
    next->text = "0000000000000007";
    if (uv_queue_work(uv_default_loop(), &next->request, work, done)) die("uv_queue_work failed");
}

static void run_jobs(int count, int in_flight) {
    total = count;
    started = 0;
    while (started < total && started < in_flight) start_job();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void offload(int n) {
    int singles = n / 50 + 1;
    int64_t start = now_ns();
    run_jobs(singles, 1);
    workload_figure("round_trip_us", (double)(now_ns() - start) / 1e3 / singles);
    workload_start();
    run_jobs(n, OFFLOAD_IN_FLIGHT);
    workload_finish(check);
}

int main(int argc, char **argv) {
    static const workload workloads[] = {{"offload", offload}, {0}};
    return workload_main(workloads, argc, argv);
}
