/* Per-thread event buffers, each with one writer and one reader. */
#include "base/trace_buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Pages double, so that a short-lived isolate costs little. */
enum { FIRST_PAGE_EVENTS = 16, FULL_PAGE_EVENTS = 2048 };

/* Of full pages and ended tracks that the reader has yet to free. */
#define MESSAGE_LIMIT_BYTES ((size_t)48 << 20)
#define EVENT_LIMIT_BYTES ((size_t)64 << 20)
#define TRACK_LIMIT_BYTES ((size_t)80 << 20)

typedef struct page {
    struct page *next; /* set, with release, once this one is full */
    size_t count;      /* stored with release after each event; the reader acquires both */
    size_t capacity;
    trace_event events[];
} page;

typedef struct track {
    ck_stack_entry_t link; /* among the new tracks, then the reader's */
    trace_label label;
    bool ended;             /* its writer's last store, with release */
    uint64_t dropped_count; /* the writer adds, and the reader takes */

    page *tail;
    uint64_t send_started_at;
    uint32_t flow_count;
    cay_heap_sizes sizes; /* as last recorded */

    page *head; /* the reader's, as is what follows */
    size_t read;
} track;

bool trace_enabled;
sem_t trace_page_filled;

static pthread_key_t track_key;
static ck_stack_t new_tracks;
static ck_stack_entry_t *known_tracks;
static size_t unread_bytes;

static size_t get_page_bytes(size_t capacity) {
    return sizeof(page) + capacity * sizeof(trace_event);
}

static page *page_new(size_t capacity) {
    page *created = malloc(get_page_bytes(capacity));
    if (!created) return NULL;
    *created = (page){.capacity = capacity};
    return created;
}

static size_t get_ended_track_bytes(const page *last) {
    return sizeof(track) + get_page_bytes(last->capacity);
}

static void end_track(void *ending) {
    track *self = ending;
    fetch_add(&unread_bytes, get_ended_track_bytes(self->tail));
    store_release(&self->ended, true);
}

void trace_end_track(void) {
    track *self = trace_is_on() ? pthread_getspecific(track_key) : NULL;
    if (!self) return;
    pthread_setspecific(track_key, NULL);
    end_track(self);
}

void trace_begin_track(const char *name) {
    static uint32_t track_count;
    if (!trace_is_on()) return;
    trace_end_track();
    if (load_relaxed(&unread_bytes) >= TRACK_LIMIT_BYTES) return;
    track *created = calloc(1, sizeof *created);
    page *first = page_new(FIRST_PAGE_EVENTS);
    if (!created || !first || pthread_setspecific(track_key, created)) {
        free(created);
        free(first);
        return;
    }
    created->head = created->tail = first;
    created->label.id = fetch_add(&track_count, 1) + 1;
    memcpy(created->label.name, name, strnlen(name, sizeof created->label.name - 1));
    ck_stack_push_upmc(&new_tracks, &created->link);
}

static track *get_current_track(void) {
    track *self = pthread_getspecific(track_key);
    if (likely(self)) return self;
    char name[sizeof self->label.name] = "thread";
    pthread_getname_np(pthread_self(), name, sizeof name);
    trace_begin_track(name);
    return pthread_getspecific(track_key);
}

static bool append_page(track *self) {
    size_t full = self->tail->capacity;
    page *next = page_new(full < FULL_PAGE_EVENTS ? 2 * full : full);
    if (!next) return false;
    fetch_add(&unread_bytes, get_page_bytes(full));
    store_release(&self->tail->next, next);
    self->tail = next;
    if (full == FULL_PAGE_EVENTS) sem_post(&trace_page_filled);
    return true;
}

static void record_event(track *self, trace_event event, size_t limit_bytes) {
    if (!self) return;
    if (load_relaxed(&unread_bytes) >= limit_bytes ||
        (self->tail->count == self->tail->capacity && !append_page(self))) {
        fetch_add(&self->dropped_count, 1);
        return;
    }
    page *tail = self->tail;
    tail->events[tail->count] = event;
    store_release(&tail->count, tail->count + 1);
}

uint32_t trace_get_track_id(void) {
    const track *self = get_current_track();
    return self ? self->label.id : 0;
}

static void record_sizes(track *self, cay_heap_sizes sizes, uint64_t time) {
    if (!self || !memcmp(&self->sizes, &sizes, sizeof sizes)) return;
    self->sizes = sizes;
    record_event(self, (trace_event){TRACE_SIZES, time, .sizes = sizes}, EVENT_LIMIT_BYTES);
}

void trace_collection(const char *phase, const char *cause, uint64_t start, uint64_t end,
                      cay_heap_sizes before, cay_heap_sizes after) {
    track *self = get_current_track();
    record_sizes(self, before, start);
    record_event(self, (trace_event){TRACE_PHASE, start, end, .phase = phase, .cause = cause},
                 EVENT_LIMIT_BYTES);
    record_sizes(self, after, end);
}

void trace_gc_work(const char *phase, uint32_t owner_track, uint64_t start, uint64_t end) {
    record_event(
        get_current_track(),
        (trace_event){TRACE_GC_WORK, start, end, .phase = phase, .owner_track = owner_track},
        EVENT_LIMIT_BYTES);
}

void trace_run(const char *name, uint64_t inbox, uint64_t start) {
    trace_event event = {TRACE_RUN, start, cay_now(), .inbox = inbox};
    memcpy(event.name, name, strnlen(name, sizeof event.name - 1));
    record_event(get_current_track(), event, MESSAGE_LIMIT_BYTES);
}

void trace_callback(const void *callback, uint64_t start) {
    trace_event event = {TRACE_CALLBACK, start, cay_now(), .callback = callback};
    if (callback && event.end - start >= CAY_MS(1))
        record_event(get_current_track(), event, MESSAGE_LIMIT_BYTES);
}

void trace_sending(void) {
    track *self = get_current_track();
    if (self) self->send_started_at = cay_now();
}

static void record_message(track *self, trace_kind kind, uint64_t start, uint64_t flow,
                           size_t bytes) {
    record_event(self, (trace_event){kind, start, cay_now(), .flow = flow, .bytes = bytes},
                 MESSAGE_LIMIT_BYTES);
}

void trace_sent(uint64_t flow, size_t bytes) {
    track *self = get_current_track();
    if (self && self->send_started_at)
        record_message(self, TRACE_SEND, self->send_started_at, flow, bytes);
}

void trace_received(uint64_t flow, size_t bytes, uint64_t start) {
    record_message(get_current_track(), TRACE_RECEIVE, start, flow, bytes);
}

uint64_t trace_new_flow(void) {
    track *self = get_current_track();
    return self ? (uint64_t)self->label.id << 32 | self->flow_count++ : 0;
}

bool trace_prepare(void) {
    return !sem_init(&trace_page_filled, 0, 0) && !pthread_key_create(&track_key, end_track);
}

void trace_shut_down(void) { pthread_key_delete(track_key); }

/* Stops at the page that was being written when it began, so that one busy thread cannot keep the
 * reader from the others. */
static void drain_track(track *from, trace_visitor *visit, void *context) {
    const page *last = from->head;
    while (load_acquire(&last->next)) last = last->next;
    for (;;) {
        page *head = from->head;
        for (size_t count = load_acquire(&head->count); from->read < count;)
            visit(context, &from->label, &head->events[from->read++]);
        if (head == last) break;
        from->head = head->next;
        from->read = 0;
        fetch_add(&unread_bytes, -get_page_bytes(head->capacity));
        free(head);
    }
    uint64_t dropped_count = exchange(&from->dropped_count, 0);
    if (dropped_count)
        visit(context, &from->label,
              &(trace_event){TRACE_DROPPED, cay_now(), .dropped_count = dropped_count});
}

void trace_drain(trace_visitor *visit, void *context) {
    for (ck_stack_entry_t *entry = ck_stack_batch_pop_upmc(&new_tracks), *next; entry;
         entry = next) {
        next = entry->next;
        entry->next = known_tracks;
        known_tracks = entry;
        visit(context, &((track *)entry)->label, NULL);
    }
    for (ck_stack_entry_t **link = &known_tracks; *link;) {
        track *each = (track *)*link;
        bool ended = load_acquire(&each->ended);
        drain_track(each, visit, context);
        if (!ended) {
            link = &each->link.next;
            continue;
        }
        *link = each->link.next;
        fetch_add(&unread_bytes, -get_ended_track_bytes(each->head));
        free(each->head);
        free(each);
    }
}
