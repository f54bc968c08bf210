/* Sends, posts, calls and spawns, beside GAsyncQueue and bare threads. */
#include "trial.h"

#include <errno.h>
#include <glib.h>
#include <pthread.h>

static const feature_scale payloads = {"bytes", {64, 100 << 10, 1000 << 10}};
static const feature_scale buffer_lengths = {"bytes", {1 << 10, 10 << 20, 100 << 20}};

/* Fewer of the large ones, to keep a trial short. */
static size_t get_message_count(size_t bytes) { return bytes < 4096 ? 100 * REPEATS : REPEATS / 4; }

static cay_port start_child(cay_entry *entry, size_t number) {
    cay_port child;
    MUST(cay_spawn(entry, cay_from_int((int64_t)number), NULL, &child));
    return child;
}

static pthread_t start_thread(void *(*entry)(void *), void *argument) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, entry, argument);
    if (errno) die("cannot start a thread: %s", g_strerror(errno));
    return thread;
}

/* One way: copies of some bytes. */

static void send_copies(void *length) {
    cay_bytes *bytes = cay_bytes_new(cay_to_int(length));
    for (size_t i = get_message_count(cay_length(bytes)); i > 0; i--)
        MUST(cay_send_wait(cay_parent(), bytes, CAY_FOREVER));
}

static void send_bytes(size_t length) {
    timing_start();
    start_child(send_copies, length);
    for (size_t i = get_message_count(length); i > 0; i--) keep_value(receive_message());
    timing_stop(get_message_count(length));
}

typedef struct {
    GAsyncQueue *queue, *replies;
    cay_port port;
    size_t size;
} channel;

static void *queue_copies(void *argument) {
    const channel *to = argument;
    void *bytes = g_malloc0(to->size);
    for (size_t i = get_message_count(to->size); i > 0; i--)
        g_async_queue_push(to->queue, g_memdup2(bytes, to->size));
    g_free(bytes);
    return NULL;
}

static void drain_queue(void *(*producer)(void *), size_t size, size_t count, GDestroyNotify end) {
    channel to = {.queue = g_async_queue_new(), .size = size};
    timing_start();
    pthread_t thread = start_thread(producer, &to);
    for (size_t i = 0; i < count; i++) end(g_async_queue_pop(to.queue));
    timing_stop(count);
    pthread_join(thread, NULL);
    g_async_queue_unref(to.queue);
}

static void queue_bytes(size_t length) {
    drain_queue(queue_copies, length, get_message_count(length), g_free);
}

/* One way: numbers from a thread without an isolate. */

static void *post_numbers(void *argument) {
    const channel *to = argument;
    for (size_t i = 0; i < to->size; i++) MUST(cay_post_int(to->port, 1, CAY_FOREVER));
    return NULL;
}

static void post_int(size_t n) {
    channel to = {.port = cay_self(), .size = n};
    timing_start();
    pthread_t thread = start_thread(post_numbers, &to);
    for (size_t i = 0; i < n; i++) keep_value(receive_message());
    timing_stop(n);
    pthread_join(thread, NULL);
}

static void *queue_numbers(void *argument) {
    const channel *to = argument;
    for (size_t i = 0; i < to->size; i++) g_async_queue_push(to->queue, argument);
    return NULL;
}

static void do_nothing(void *unused) {}

static void queue_int(size_t n) { drain_queue(queue_numbers, n, n, do_nothing); }

/* Round trips: a buffer that is transferred, not copied. */

static void return_buffers(void *unused) {
    for (int i = 0; i < REPEATS; i++) MUST(cay_send(cay_parent(), receive_message()));
}

static void send_buffer(size_t length) {
    cay_buffer *buffer = cay_buffer_new(length);
    cay_port child = start_child(return_buffers, 0);
    timing_start();
    for (int i = 0; i < REPEATS; i++) {
        MUST(cay_send(child, buffer));
        buffer = receive_message();
    }
    timing_stop(REPEATS);
    cay_dispose(buffer);
}

static void *return_pointers(void *argument) {
    const channel *both = argument;
    for (size_t i = 0; i < both->size; i++)
        g_async_queue_push(both->replies, g_async_queue_pop(both->queue));
    return NULL;
}

static void queue_round_trips(size_t total, size_t at_once) {
    channel both = {.queue = g_async_queue_new(), .replies = g_async_queue_new(), .size = total};
    pthread_t thread = start_thread(return_pointers, &both);
    timing_start();
    for (size_t done = 0; done < total; done += at_once) {
        for (size_t i = 0; i < at_once; i++) g_async_queue_push(both.queue, &both);
        for (size_t i = 0; i < at_once; i++) keep_value(g_async_queue_pop(both.replies));
    }
    timing_stop(total);
    pthread_join(thread, NULL);
    g_async_queue_unref(both.queue);
    g_async_queue_unref(both.replies);
}

static void queue_pointer(size_t length) { queue_round_trips(REPEATS, 1); }

/* Round trips: calls, one at a time or n at once. */

static void reply_to_calls(void *count) {
    for (int64_t i = 0; i < cay_to_int(count); i++) {
        const cay_request *request = receive_message();
        MUST(cay_send(request->reply, request->body));
    }
}

static void call_wait(size_t unused) {
    cay_port child = start_child(reply_to_calls, REPEATS);
    timing_start();
    for (int i = 0; i < REPEATS; i++)
        MUST(cay_call_wait(child, cay_from_int(i), CAY_SECONDS(60), NULL));
    timing_stop(REPEATS);
}

static const feature_scale call_counts = {"calls", {100, 10000, 100000}};
static size_t pending_calls;

static void count_reply(cay_status status, void *reply, void *total) {
    check_status(status, "a call");
    if (--pending_calls == 0) timing_stop(cay_to_int(total));
}

static void start_calls(void *n) {
    pending_calls = cay_to_int(n);
    cay_port child = start_child(reply_to_calls, pending_calls);
    timing_start();
    for (size_t i = 0; i < pending_calls; i++)
        MUST(cay_call(child, NULL, CAY_SECONDS(60), count_reply, n, NULL));
}

static void call_burst(size_t n) { run_child(start_calls, n); }

static void queue_burst(size_t n) { queue_round_trips(n, n); }

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static void *turn; /* NULL when it is the caller's */

static void *take_turns(void *side) {
    for (int i = 0; i < REPEATS; i++) {
        pthread_mutex_lock(&turn_lock);
        while (turn != side) pthread_cond_wait(&turn_changed, &turn_lock);
        turn = side ? NULL : &turn;
        pthread_mutex_unlock(&turn_lock);
        pthread_cond_signal(&turn_changed);
    }
    return NULL;
}

static void condition_variable(size_t unused) {
    pthread_t thread = start_thread(take_turns, &turn);
    timing_start();
    take_turns(NULL);
    timing_stop(REPEATS);
    pthread_join(thread, NULL);
}

/* Open, send, receive and close, with n open at once. */

static const feature_scale open_ports = {"ports", {100, 10000, 100000}};

static void port_lifecycle(size_t n) {
    cay_port *ports = g_new(cay_port, n);
    timing_start();
    for (size_t i = 0; i < n; i++) MUST(cay_port_open(NULL, NULL, NULL, &ports[i]));
    for (size_t i = 0; i < n; i++) {
        MUST(cay_send(ports[i], NULL));
        void *message;
        MUST(cay_receive(ports[i], 0, &message));
        MUST(cay_port_close(ports[i]));
    }
    timing_stop(n);
    g_free(ports);
}

static void queue_lifecycle(size_t n) {
    GAsyncQueue **queues = g_new(GAsyncQueue *, n);
    timing_start();
    for (size_t i = 0; i < n; i++) queues[i] = g_async_queue_new();
    for (size_t i = 0; i < n; i++) {
        g_async_queue_push(queues[i], queues);
        keep_value(g_async_queue_pop(queues[i]));
        g_async_queue_unref(queues[i]);
    }
    timing_stop(n);
    g_free(queues);
}

static void spawn_join(size_t unused) {
    timing_start();
    run_child(do_nothing, 0);
    timing_stop(1);
}

static void *return_null(void *unused) { return NULL; }

static void thread_join(size_t unused) {
    timing_start();
    pthread_join(start_thread(return_null, NULL), NULL);
    timing_stop(1);
}

const feature message_features[] = {
    {"send-bytes", &payloads, send_bytes, "GAsyncQueue of copies", queue_bytes, false},
    {"send-buffer", &buffer_lengths, send_buffer, "GAsyncQueue, and back", queue_pointer, false},
    {"post-int", &scale_items, post_int, "GAsyncQueue", queue_int, false},
    {"call-wait", &scale_once, call_wait, "mutex, condition variable", condition_variable, false},
    {"call-burst", &call_counts, call_burst, "GAsyncQueue, and back", queue_burst, false},
    {"port-life", &open_ports, port_lifecycle, "GAsyncQueue", queue_lifecycle, false},
    {"spawn-join", &scale_once, spawn_join, "pthread_create, join", thread_join, false},
    {0},
};
