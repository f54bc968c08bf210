/* One isolate's load. It goes in short rounds, each of which catches up with the three rates. */
#include "load.h"

#include <math.h>

/* An object of the load is an item and its payload. Its size counts both, with their headers. */
CAY_RECORD(item, CAY_REF(cay_bytes, payload));
CAY_RECORD(load_message, CAY_REF(item, content), CAY_FIELD(uint64_t, sent_at));

enum {
    OBJECT_OVERHEAD = 24,
    SIZE_CHOICES = 1024,
    ROUND_BYTES = 32 * 1024,
    ROUND_MUTATIONS = 256,
    ROUND_MESSAGES = 32
};

#define IDLE_TIMEOUT CAY_MS(1)

/* On the stack, which keeps the live set alive. */
typedef struct load {
    const load_options *options;
    load_result *result;
    cay_array *live;
    cay_port next;
    uint32_t random;
    uint64_t survive_below; /* a random number under this makes an object survive */
    uint32_t sizes[SIZE_CHOICES];
} load;

static size_t random_size(load *l) { return l->sizes[xorshift(&l->random) % SIZE_CHOICES]; }

static size_t random_slot(load *l) {
    return (size_t)((uint64_t)xorshift(&l->random) * cay_length(l->live) >> 32);
}

static item *item_new(size_t size) {
    cay_bytes *payload = cay_bytes_new(size - OBJECT_OVERHEAD);
    item *result = cay_new(item);
    cay_set(result, payload, payload);
    return result;
}

/* Returns their mean. */
static double choose_sizes(load *l) {
    const double *range = l->options->sizes;
    double total = 0;
    for (int i = 0; i < SIZE_CHOICES; i++) {
        double size = range[0] * pow(range[1] / range[0], (i + 0.5) / SIZE_CHOICES);
        total += l->sizes[i] = (uint32_t)lround(size / 8) * 8;
    }
    return total / SIZE_CHOICES;
}

static void fill_live_set(load *l) {
    double slots = l->options->live / (choose_sizes(l) + sizeof(void *));
    l->live = cay_array_new((size_t)fmin(fmax(slots, 1), UINT32_MAX));
    for (size_t i = 0; i < cay_length(l->live); i++)
        cay_array_set(l->live, i, item_new(random_size(l)));
}

/* How much of `max` is due by now. */
static uint64_t get_amount_due(double rate, double seconds, uint64_t done, uint64_t max) {
    double behind = isinf(rate) ? rate : rate * seconds - (double)done;
    return behind >= (double)max ? max : behind > 0 ? (uint64_t)behind : 0;
}

static void allocate_objects(load *l, uint64_t bytes) {
    uint64_t allocated = 0, objects = 0;
    for (; allocated < bytes; objects++) {
        size_t size = random_size(l);
        item *object = item_new(size);
        cay_keep(object);
        if (xorshift(&l->random) < l->survive_below) cay_array_set(l->live, random_slot(l), object);
        allocated += size;
    }
    l->result->bytes += allocated;
    l->result->objects += objects;
}

/* A swap changes what refers to what, and leaves the live size as it was. */
static void swap_references(load *l, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        item *first = cay_array_get(l->live, random_slot(l));
        item *second = cay_array_get(l->live, random_slot(l));
        cay_bytes *payload = first->payload;
        cay_set(first, payload, second->payload);
        cay_set(second, payload, payload);
    }
    l->result->mutations += count;
}

/* The next isolate may have finished a moment before this one. */
static void send_messages(load *l, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        load_message *message = cay_new(load_message);
        cay_set(message, content, cay_array_get(l->live, random_slot(l)));
        message->sent_at = cay_now();
        cay_status status = cay_send(l->next, message);
        if (status == CAY_CLOSED) return;
        if (status && status != CAY_FULL) cay_fail("%s", cay_error_detail());
        *(status ? &l->result->rejected : &l->result->sent) += 1;
    }
}

static void record_latency(load *l, const load_message *message) {
    distribution_add(&l->result->latencies, cay_now() - message->sent_at);
}

static void receive_messages(load *l, uint64_t timeout) {
    void *message;
    for (int i = 0; i < 4 * ROUND_MESSAGES && !cay_receive(cay_self(), timeout, &message); i++) {
        record_latency(l, message);
        timeout = 0;
    }
}

static void run_round(load *l, double seconds) {
    const load_options *rates = l->options;
    const load_result *done = l->result;
    uint64_t bytes = get_amount_due(rates->allocation, seconds, done->bytes, ROUND_BYTES);
    uint64_t mutations =
        get_amount_due(rates->mutations, seconds, done->mutations, ROUND_MUTATIONS);
    uint64_t messages =
        get_amount_due(rates->messages, seconds, done->sent + done->rejected, ROUND_MESSAGES);
    allocate_objects(l, bytes);
    swap_references(l, mutations);
    send_messages(l, messages);
    bool caught_up =
        bytes < ROUND_BYTES && mutations < ROUND_MUTATIONS && messages < ROUND_MESSAGES;
    receive_messages(l, caught_up ? IDLE_TIMEOUT : 0);
}

/* The start signal is the reply to a call, since in the inbox a neighbour's messages could overtake
 * it. */
static const load_signal *wait_for_start(int index) {
    void *signal;
    MUST(cay_call_wait(cay_parent(), cay_from_int(index), CAY_FOREVER, &signal));
    return signal;
}

void run_load_isolate(void *message) {
    const load_arguments *arguments = message;
    load l = {.options = arguments->options,
              .result = arguments->result,
              .random = arguments->seed,
              .survive_below = (uint64_t)(arguments->options->survival / 100 * 0x1p32)};
    fill_live_set(&l);
    const load_signal *signal = wait_for_start(arguments->index);
    l.next = signal->next;
    uint64_t start = signal->start, duration = (uint64_t)(l.options->duration * 1e9);

    recorder heap_recorder;
    recorder_start(&heap_recorder, l.result, start, duration);
    for (uint64_t now; (now = cay_now()) - start < duration;) {
        recorder_sample(&heap_recorder, now);
        run_round(&l, (double)(now - start) / 1e9);
    }
    recorder_finish(&heap_recorder);
    cay_keep(l.live);
}
