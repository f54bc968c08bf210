/* The layout of a port, and of its id.
 *
 * A port occupies a slot of one table. Slots are never unmapped, and an id names a slot and one
 * generation of it, so any thread can find out from any id whether that port still exists.
 *
 *   free ──► open ──► sealed ──► free
 *                        └─────► ended ──► free     (an inbox whose exit status is kept, or a reply
 *                                                    port that has been used) */
#ifndef PORTS_PORT_H
#define PORTS_PORT_H

#include "ports/completion.h"
#include "ports/queue.h"
#include <cay/port.h>
#include <sys/queue.h>

/* An id is a generation (38 bits, from 1), a kind (2) and a slot index (24). */
enum { PORT_SLOT_BITS = 24, PORT_GENERATION_SHIFT = 26 };
constexpr uint64_t PORT_SLOT_MASK = (1 << PORT_SLOT_BITS) - 1;

typedef enum port_kind {
    PORT_PLAIN,
    PORT_INBOX,
    PORT_REPLY, /* has no queue or owner: its one message goes to the caller as a completion */
    PORT_PROXY  /* has no queue or owner */
} port_kind;

typedef enum port_seal_state : uint8_t {
    PORT_UNSEALED,
    PORT_SEALED_TO_OTHERS, /* it admits only the descendants of its owner, which is stopping */
    PORT_SEALED
} port_seal_state;

/* In `state`, in place of the slot index. */
enum { PORT_LOCKED = 1, PORT_FREE = 2 };

/* What the owning isolate keeps about a port. Other threads read only the last three fields. */
typedef struct port_service {
    cay_handler *handler;
    void *context;
    uint64_t catch_up; /* what `taken` must reach before an exit completion is delivered */
    TAILQ_ENTRY(port) polled_link, owned_link;
    uint16_t empty_poll_count;
    bool background;
    bool armed;   /* armed, or on the ready stack */
    bool polled;  /* on the list of ports that are polled */
    bool running; /* its handler is */
    bool keeps_alive;
    uint64_t id; /* zero once closed */
    waker *owner;
} port_service;

/* Two pairs of cache lines, because processors prefetch lines in pairs. Senders write the first
 * pair, and the owner, from `reader` on, the second. All but the owner's fields are under the lock.
 */
typedef struct port {
    alignas(2 * CACHE_LINE_BYTES) uint64_t state; /* the id's generation and kind, and the flags */
    uint32_t slot_index;
    bool contended; /* a thread may be sleeping on the lock; not under it */
    port_seal_state sealed;
    bool ended;
    bool armed; /* the next sender must wake the owner */

    union {
        /* A plain port or an inbox. A proxy uses only `proxy` and the two lists. */
        struct {
            queue_writer writer;
            uint64_t sent;       /* charged bytes; sent - taken are queued */
            uint64_t taken_seen; /* an earlier `taken`: senders reload it only near the bound */
            size_t bound;
            uint64_t sent_count;

            union {
                waker *waker;
                struct proxy *proxy;
            };
            ck_stack_entry_t ready_link;
            queue_store store;
            compact_list write_waiters, call_holders;
            struct backpressure *backpressure; /* nullptr until it is full or holds shared memory */

            queue_reader reader;
            uint64_t taken, taken_count;
            port_service service;
        };
        /* The state of an ended inbox or of a reply port, each declared by its module. It stops
         * short of the fields that other threads read through stale ids. */
        alignas(uint64_t) char storage[200];
        struct port *next_free;
    };
    compact_list watchers, ping_waiters;
} port;

static_assert(sizeof(port) == 4 * CACHE_LINE_BYTES);
static_assert(offsetof(port, reader) == 2 * CACHE_LINE_BYTES);
static_assert(offsetof(port, storage) + sizeof((port){}.storage) <=
              offsetof(port, service.keeps_alive));

static inline port_kind port_kind_of(cay_port name) { return name.id >> PORT_SLOT_BITS & 3; }

/* Of a port that cannot be freed meanwhile: the caller owns it or holds its lock. */
static inline cay_port port_get_id(const port *self) {
    return (cay_port){(load_relaxed(&self->state) & ~PORT_SLOT_MASK) | self->slot_index};
}

#endif
