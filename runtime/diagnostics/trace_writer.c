/* Chrome's trace-event JSON. Each flush also writes the closing brackets, and the
 * next one overwrites them. So between flushes the file is valid, however the process ends. */
#include "runtime/diagnostics/trace_writer.h"

#include "base/symbol.h"
#include "base/thread.h"
#include "base/trace_buffer.h"
#include "base/vector.h"
#include "runtime/diagnostics/json_writer.h"
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#define FLUSH_INTERVAL CAY_MS(100)

static const char closing_brackets[] = "\n]}\n";

/* One end of the arrow from a send to its receive. */
typedef struct flow_end {
    uint64_t flow, time;
    uint32_t track;
} flow_end;

static struct {
    pthread_mutex_t lock; /* for starting and stopping */
    pid_t process;        /* that read the environment; a forked child does not trace */
    char path[PATH_MAX];
    bool requested, running;
    pthread_t thread;
    bool stopping, exiting; /* the first is stored with release, and the writer acquires it */

    FILE *file; /* the writer's, as is what follows */
    bool failed, needs_flush;
    flow_end *arrivals; /* yet to be written */
    size_t arrival_count, arrival_capacity;
} trace = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* In microseconds, as the format has it. */
static void put_time(FILE *to, const char *before, uint64_t time) {
    json_number(to, before, time / 1000);
    putc_unlocked('.', to);
    for (unsigned unit = 100; unit; unit /= 10) putc_unlocked((int)('0' + time / unit % 10), to);
}

/* Leaves the event open, just where its name goes. */
static void begin_event(FILE *to, const char *phase, uint32_t track, uint64_t time) {
    json_put(to, ",\n{\"ph\":\"");
    json_put(to, phase);
    json_number(to, "\",\"pid\":", (uint64_t)trace.process);
    json_number(to, ",\"tid\":", track);
    put_time(to, ",\"ts\":", time);
    json_put(to, ",\"name\":");
}

/* Leaves its `args` open. */
static void begin_slice(FILE *to, uint32_t track, const trace_event *event, const char *category,
                        const char *name) {
    begin_event(to, "X", track, event->start);
    json_text(to, name);
    json_put(to, ",\"cat\":");
    json_text(to, category);
    put_time(to, ",\"dur\":", event->end - event->start);
    json_put(to, ",\"args\":{");
}

static const char *get_callback_name(const void *callback) {
    static struct {
        const void *callback;
        char name[128];
    } cache[64];
    auto entry = &cache[(uintptr_t)callback / 16 % 64];
    if (entry->callback != callback) symbol_format(callback, entry->name, sizeof entry->name);
    entry->callback = callback;
    return entry->name;
}

static void put_flow(FILE *to, flow_end end, bool sent) {
    begin_event(to, sent ? "s" : "f", end.track, end.time);
    fprintf(to, "\"message\",\"cat\":\"message\",\"id\":\"0x%" PRIx64 "\"%s}", end.flow,
            sent ? "" : ",\"bp\":\"e\"");
}

/* DevTools drops a flow whose arrival precedes its send in the file, and tracks are read one after
 * another. So arrivals are held back, until their senders have had time to record. */
static void put_message(FILE *to, uint32_t track, const trace_event *event) {
    bool sent = event->kind == TRACE_SEND;
    begin_slice(to, track, event, "message", sent ? "send" : "receive");
    json_number(to, "\"bytes\":", event->bytes);
    json_put(to, "}}");
    flow_end end = {event->flow, event->start, track};
    if (!sent && vector_reserve(&trace.arrivals, &trace.arrival_capacity, trace.arrival_count + 1,
                                sizeof end))
        trace.arrivals[trace.arrival_count++] = end;
    else
        put_flow(to, end, sent);
}

static void put_arrivals_before(uint64_t time) {
    size_t kept = 0;
    for (size_t i = 0; i < trace.arrival_count && !trace.failed; i++) {
        if (trace.arrivals[i].time >= time) {
            trace.arrivals[kept++] = trace.arrivals[i];
            continue;
        }
        put_flow(trace.file, trace.arrivals[i], false);
        trace.needs_flush = true;
    }
    trace.arrival_count = kept;
}

/* Counters belong to the process, so the name says whose they are. */
static void put_sizes(FILE *to, const trace_label *track, const trace_event *event) {
    char name[sizeof track->name + 32];
    (void)snprintf(name, sizeof name, "heap of %s %" PRIu32, track->name, track->id);
    begin_event(to, "C", track->id, event->start);
    json_text(to, name);
    json_number(to, ",\"cat\":\"heap\",\"args\":{\"young\":", event->sizes.young_bytes);
    json_number(to, ",\"old\":", event->sizes.old_bytes);
    json_number(to, ",\"native\":", event->sizes.native_bytes);
}

static void put_event(void *context, const trace_label *track, const trace_event *event) {
    FILE *to = trace.file;
    if (trace.failed) return;
    trace.needs_flush = true;
    if (!event) {
        begin_event(to, "M", track->id, 0);
        json_put(to, "\"thread_name\",\"cat\":\"__metadata\",\"args\":{\"name\":");
        json_text(to, track->name);
    } else if (event->kind == TRACE_PHASE) {
        begin_slice(to, track->id, event, "collection", event->phase);
        json_put(to, "\"cause\":");
        json_text(to, event->cause);
    } else if (event->kind == TRACE_GC_WORK) {
        begin_slice(to, track->id, event, "collection", event->phase);
        json_number(to, "\"cause\":\"help\",\"isolate\":", event->owner_track);
    } else if (event->kind == TRACE_RUN) {
        begin_slice(to, track->id, event, "isolate", event->name);
        fprintf(to, "\"inbox\":\"%" PRIx64 "\"", event->inbox);
    } else if (event->kind == TRACE_CALLBACK) {
        begin_slice(to, track->id, event, "callback", get_callback_name(event->callback));
    } else if (event->kind == TRACE_SIZES) {
        put_sizes(to, track, event);
    } else if (event->kind == TRACE_DROPPED) {
        begin_event(to, "i", track->id, event->start);
        json_number(to, "\"events lost\",\"cat\":\"trace\",\"s\":\"t\",\"args\":{\"count\":",
                    event->dropped_count);
    } else {
        put_message(to, track->id, event);
        return;
    }
    json_put(to, "}}");
}

/* The program continues, but the user must learn that there is no trace. */
static void report_write_error(int error) {
    if (!trace.failed)
        fprintf(stderr, "cay: cannot write the trace to %s: %s\n", trace.path, strerror(error));
    trace.failed = true;
}

static void open_file(void) {
    FILE *to = trace.file = fopen(trace.path, "we");
    if (!to) {
        report_write_error(errno);
        return;
    }
    json_number(to,
                "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"tid\":0,\"ts\":0,"
                "\"cat\":\"__metadata\",\"name\":\"process_name\",\"pid\":",
                (uint64_t)trace.process);
    json_put(to, ",\"args\":{\"name\":");
    json_text(to, program_invocation_short_name);
    json_put(to, "}}");
    trace.needs_flush = true;
}

/* A pipe cannot be written over, so it gets its brackets only when the process exits. */
static void flush_file(bool last) {
    if (trace.failed || !(trace.needs_flush || last)) return;
    trace.needs_flush = false;
    FILE *to = trace.file;
    off_t end = ftello(to);
    if (end >= 0 || last) json_put(to, closing_brackets);
    if (fflush(to) || ferror(to) || (end >= 0 && fseeko(to, end, SEEK_SET)))
        report_write_error(errno);
}

static void *run_writer(void *unused) {
    if (!trace.file && !trace.failed) open_file();
    for (;;) {
        bool stopping = load_acquire(&trace.stopping);
        uint64_t settled = stopping ? CAY_FOREVER : cay_now() - FLUSH_INTERVAL;
        trace_drain(put_event, NULL);
        put_arrivals_before(settled);
        flush_file(stopping && trace.exiting);
        if (stopping) return NULL;
        uint64_t next = cay_now() + FLUSH_INTERVAL;
        struct timespec deadline = {(time_t)(next / CAY_SECONDS(1)), (long)(next % CAY_SECONDS(1))};
        sem_clockwait(&trace_page_filled, CLOCK_MONOTONIC, &deadline);
        while (!sem_trywait(&trace_page_filled)) continue;
    }
}

/* Processes that inherit the variable can keep their traces apart with %p. */
static void read_environment(void) {
    const char *path = secure_getenv("CAY_TRACE");
    store_relaxed(&trace.process, getpid());
    if (!path || !*path) return;
    const char *mark = strstr(path, "%p");
    int length = mark ? snprintf(trace.path, PATH_MAX, "%.*s%d%s", (int)(mark - path), path,
                                 trace.process, mark + 2)
                      : snprintf(trace.path, PATH_MAX, "%s", path);
    trace.requested = length < PATH_MAX && trace_prepare();
    if (!trace.requested) report_write_error(length < PATH_MAX ? EAGAIN : ENAMETOOLONG);
}

/* The writer blocks every signal, so a reader that closes its pipe is an error and no more. */
static void start_writer(void) {
    trace.stopping = false;
    thread_options options = {.name = "cay trace", .block_signals = true};
    int error = thread_create(&trace.thread, &options, run_writer, nullptr);
    trace.running = !error;
    if (error) report_write_error(error);
}

static void stop_writer(void) {
    if (!trace.running) return;
    store_release(&trace.stopping, true);
    sem_post(&trace_page_filled);
    pthread_join(trace.thread, NULL);
    trace.running = false;
}

void trace_file_reset_after_fork(void) {
    trace.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    trace.requested = trace.running = trace_enabled = false;
    if (trace.file) __fpurge(trace.file); /* or exit would write the parent's buffer again */
}

void trace_file_start(void) {
    pthread_mutex_lock(&trace.lock);
    if (!trace.process) read_environment();
    if (trace.requested && !trace.running) {
        start_writer();
        store_relaxed(&trace_enabled, trace.running);
    }
    pthread_mutex_unlock(&trace.lock);
}

void trace_file_stop(void) {
    if (!trace_is_on()) return;
    pthread_mutex_lock(&trace.lock);
    stop_writer();
    pthread_mutex_unlock(&trace.lock);
}

/* For a program that exits with isolates still running, or unloads the library. The last flush is
 * the writer's even then, for the sake of its signal mask. */
__attribute__((destructor)) static void close_trace(void) {
    if (!trace_is_on()) return;
    pthread_mutex_lock(&trace.lock);
    stop_writer();
    trace.exiting = true;
    start_writer();
    stop_writer();
    trace.requested = false;
    store_relaxed(&trace_enabled, false);
    trace_shut_down();
    free(trace.arrivals);
    if (trace.file) fclose(trace.file);
    pthread_mutex_unlock(&trace.lock);
}
