/* The workloads on thread isolates: spawn and swarm with --threads, idle and offload. */
#include "bench.h"

#include <sys/resource.h>
#include <uv.h>

CAY_RECORD(port_message, CAY_FIELD(cay_port, port));
CAY_RECORD(job, CAY_REF(cay_string, text), CAY_FIELD(int, seq));
CAY_RECORD(job_run, CAY_REF(cay_string, text), CAY_FIELD(int, n), CAY_FIELD(int, total),
           CAY_FIELD(int, started), CAY_FIELD(int, done), CAY_FIELD(int64_t, check),
           CAY_FIELD(int64_t, singles_start));

static void reply_to_parent(void *index) { MUST(cay_send_wait(cay_parent(), index, CAY_FOREVER)); }

void run_spawn_on_threads(int n) {
    int64_t check = 0;
    for (int i = 0; i < n; i++) {
        MUST(cay_spawn(reply_to_parent, cay_from_int(i), NULL, NULL));
        check += cay_to_int(receive_message());
    }
    workload_finish(check);
}

static void run_swarm_member(void *unused) {
    port_message *message = cay_new(port_message);
    message->port = cay_self();
    reply_to_parent(message);
    reply_to_parent(receive_message());
}

void run_swarm_on_threads(int n) {
    double before = get_rss_kib();
    workload_start();
    cay_array *members = cay_array_new(n);
    for (int i = 0; i < n; i++) MUST(cay_spawn(run_swarm_member, NULL, NULL, NULL));
    for (int i = 0; i < n; i++) cay_array_set(members, i, receive_message());
    workload_figure("kib_per_isolate", (get_rss_kib() - before) / n);
    for (int i = 0; i < n; i++)
        MUST(cay_send(((port_message *)cay_array_get(members, i))->port, cay_from_int(i)));
    int64_t check = 0;
    for (int i = 0; i < n; i++) check += cay_to_int(receive_message());
    workload_finish_with(check, members);
}

/* idle: isolates that have had traffic and now wait in their loops, every other one in libuv's. */

static void echo_message(void *message, void *context) { reply_to_parent(message); }

static void listen_and_echo(void *has_loop) {
    uv_loop_t *loop;
    if (cay_to_int(has_loop)) MUST(cay_loop(&loop));
    MUST(cay_listen(cay_self(), echo_message, NULL));
}

static void wait_idle(uint64_t time) {
    void *message;
    if (cay_receive(cay_self(), time, &message) != CAY_TIMED_OUT)
        die("an idle isolate sent a message");
}

static double get_cpu_ms(const struct rusage *used) {
    return (double)(used->ru_utime.tv_sec + used->ru_stime.tv_sec) * 1e3 +
           (double)(used->ru_utime.tv_usec + used->ru_stime.tv_usec) / 1e3;
}

void run_idle(int n) {
    int64_t check = 0;
    for (int i = 0; i < n; i++) {
        cay_port child;
        cay_isolate_options options = {.bond = CAY_DEPENDENT};
        MUST(cay_spawn(listen_and_echo, cay_from_int(i % 2), &options, &child));
        MUST(cay_send(child, make_text(i)));
        check += (int64_t)cay_length(receive_message());
    }
    struct rusage used[3];
    workload_start();
    for (int i = 0; i < 3; i++) {
        if (i) wait_idle(CAY_SECONDS(2));
        getrusage(RUSAGE_SELF, &used[i]);
    }
    workload_figure("settling_cpu_ms", get_cpu_ms(&used[1]) - get_cpu_ms(&used[0]));
    workload_figure("cpu_ms", get_cpu_ms(&used[2]) - get_cpu_ms(&used[1]));
    workload_figure("wake_ups", (double)(used[2].ru_nvcsw - used[1].ru_nvcsw));
    workload_finish(check);
}

/* offload: first single jobs, one after the other; then N, with several in flight. */

static void *run_job(void *message) {
    const job *request = message;
    return cay_from_int(request->seq + (int64_t)cay_length(request->text));
}

static void on_done(cay_status status, void *result, void *context);

static void start_job(job_run *run) {
    job *next = cay_new(job);
    next->seq = run->started++;
    cay_set(next, text, run->text);
    MUST(cay_offload(run_job, next, on_done, run));
}

static void start_jobs(job_run *run, int total, int in_flight) {
    run->total = total;
    run->started = run->done = 0;
    while (run->started < total && run->started < in_flight) start_job(run);
}

static void on_done(cay_status status, void *result, void *context) {
    job_run *run = context;
    check_status(status, "a job");
    run->check += cay_to_int(result);
    if (run->started < run->total) start_job(run);
    if (++run->done < run->total) return;
    if (!run->singles_start) {
        workload_finish(run->check);
        return;
    }
    workload_figure("round_trip_us", (double)(now_ns() - run->singles_start) / 1e3 / run->total);
    run->singles_start = 0;
    workload_start();
    start_jobs(run, run->n, OFFLOAD_IN_FLIGHT);
}

void run_offload(int n) {
    job_run *run = cay_new(job_run);
    cay_set(run, text, make_text(7));
    run->n = n;
    run->singles_start = now_ns();
    start_jobs(run, n / 50 + 1, 1);
}
