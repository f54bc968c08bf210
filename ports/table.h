/* The process's table of port slots. Any thread. */
#ifndef PORTS_TABLE_H
#define PORTS_TABLE_H

#include "base/fork.h"
#include "ports/port.h"

enum { PORT_SEGMENT_BITS = 8, PORT_SEGMENT_COUNT = 1 << (PORT_SLOT_BITS - PORT_SEGMENT_BITS) };

extern port *port_segments[PORT_SEGMENT_COUNT];

/* The slot that `name` has or had, or nullptr if it never was a port. */
static inline port *port_slot(cay_port name) {
    uint32_t index = name.id & PORT_SLOT_MASK;
    /* Pairs with the release that publishes a segment. */
    port *segment = load_acquire(&port_segments[index >> PORT_SEGMENT_BITS]);
    return likely(segment && name.id >> PORT_GENERATION_SHIFT)
               ? &segment[index & ((1 << PORT_SEGMENT_BITS) - 1)]
               : nullptr;
}

/* An open port, locked, whose union is uninitialized. Returns nullptr, with the error set, if there
 * is no memory or no slot. */
[[nodiscard]] port *port_allocate(port_kind kind);

/* Makes the locked port's id stale, and frees the slot. */
void port_free(port *);

/* Records that the exit status of the locked port is about to be discarded. */
void port_table_mark_forgotten(const port *);

/* For a stale id: whether it was once issued, later than any forgotten generation of its slot. */
bool port_table_is_clean_exit(cay_port name);

/* Returns the calling thread's cached slots, so that their segments can be purged. */
void port_table_flush_cache(void);

/* Calls `visit` with the id of each port that exists. No lock is held, so it may be stale. */
void port_table_visit(void (*visit)(cay_port name, void *context), void *context);

/* In the child, the handler makes every id stale, except those of the ports passed to
 * port_table_keep_after_fork before it. It takes time for each segment, not for each port. */
void port_table_keep_after_fork(const port *);
void port_table_handle_fork(fork_phase);

#endif
