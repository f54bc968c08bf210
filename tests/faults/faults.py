"""The faults that plant.py plants. Each replaces a text that occurs exactly once in its file."""

from dataclasses import dataclass

# Patterns for the tests in tests/model.
ALL = "*"
PING_PONG = "no_wake_up*"
INTERLEAVED = "interleave,verify"


@dataclass(frozen=True)
class Fault:
    name: str
    path: str
    original: str
    replacement: str
    program: str = "model"  # the test program that must catch it
    tests: str = ALL
    debug: str = ""  # CAY_DEBUG
    quick: bool = False  # part of ./run test
    is_race: bool = False  # it shows only when two threads run at once


FAULTS = [
    # The barrier and the scavenger.
    Fault(
        "dropped-remembered-slot",
        "heap/gc/remembered_set.c",
        "return worklist_push(&h->remembered.slots,",
        "return h->remembered.count % 64 == 0 || worklist_push(&h->remembered.slots,",
        quick=True,
    ),
    Fault(
        "promoted-slot-forgotten",
        "heap/gc/scavenge.c",
        "is_old && stays_young(survivor)",
        "false",
    ),
    Fault(
        "lost-pin",
        "heap/gc/scavenge.c",
        "retain_each_in_block(block_in(link), pin, s)",
        "(void)0",
        quick=True,
    ),
    Fault(
        "lost-stack-pin",
        "heap/roots/stack.c",
        "if (object && object != previous)",
        "if (object == pointer && object != previous)",
    ),
    # Marking.
    Fault(
        "skipped-satb-log",
        "heap/gc/barrier.c",
        "mark_log(h, overwritten)",
        "(void)0",
        quick=True,
    ),
    Fault(
        "unlogged-weak-read",
        "heap/objects/weak.c",
        "mark_log(h, target)",
        "(void)0",
        debug=INTERLEAVED,
    ),
    Fault(
        "unlogged-release",
        "heap/roots/retain.c",
        "if (table && is_marking(h)) mark_table(h, table);",
        "",
        debug=INTERLEAVED,
    ),
    Fault(
        "weak-entry-not-resolved",
        "heap/gc/mark.c",
        "store_relaxed(&shared->entries_deferred, true)",
        "(void)0",
    ),
    Fault(
        "gc-worker-not-awaited",
        "heap/gc/cycle.c",
        "if (worker_busy) return",
        "if (false) return",
        is_race=True,
    ),
    # Compaction.
    Fault(
        "skipped-compaction-slot",
        "heap/gc/barrier.c",
        "compact_note_slot(h, slot)",
        "(void)0",
        debug=INTERLEAVED,
        quick=True,
    ),
    Fault("lost-sliding-pin", "heap/gc/slide.c", "retain_each_in_block(b, pin, group)", "(void)0"),
    Fault("stale-resource-handle", "heap/gc/slide.c", "resource_handle_object_moved(moved)", ""),
    # Counts and resources.
    Fault(
        "double-release",
        "heap/roots/remote_release.c",
        "retain_release_own(h, pointer)",
        "retain_release_own(h, pointer), retain_release_own(h, pointer)",
        quick=True,
    ),
    Fault(
        "early-destructor",
        "heap/memory/native_ref.c",
        "fetch_add(&claim->count, -1) > 1",
        "fetch_add(&claim->count, -1) > 2",
    ),
    Fault(
        "dropped-message-leaks",
        "ports/message/message.c",
        "resource_handle_free(resource->handle)",
        "(void)0",
    ),
    Fault(
        "dead-resource-kept",
        "heap/gc/finalizer.c",
        "weak_is_dead(h, handle->object)",
        "false",
    ),
    # Messages and parking.
    Fault("sent-map-not-salted", "heap/objects/map.h", "copy->salt + salt", "copy->salt"),
    Fault(
        "no-recheck-before-park",
        "isolate/park.c",
        "if (!has_events(self, awaited)) waker_park(",
        "waker_park(",
        tests=PING_PONG,
        quick=True,
        is_race=True,
    ),
    Fault(
        "no-recheck-before-poll",
        "isolate/io/event_loop.c",
        " || isolate_has_work(self)",
        "",
        tests=PING_PONG,
        is_race=True,
    ),
    Fault(
        "no-fence-before-park",
        "ports/waker.c",
        "if (releases_cpu(exchange(&self->state, how))) cpu_mark_busy();",
        "if (releases_cpu(load_relaxed(&self->state))) cpu_mark_busy();"
        " store_relaxed(&self->state, how);",
        tests=PING_PONG,
        is_race=True,
    ),
    Fault(
        "descriptor-leak",
        "isolate/io/event_loop.c",
        "close(loop->wake_fd);\n    fd_close(",
        "fd_close(",
    ),
    # Lightweight isolates.
    Fault(
        "no-recheck-before-lightweight-park",
        "runtime/scheduler/lightweight.c",
        "!isolate_is_signalled(own) && ",
        "",
        tests=PING_PONG,
        is_race=True,
    ),
    Fault(
        "unpacked-objects-not-relocated",
        "heap/pack/reuse.c",
        "if (moved.offset) relocate_objects(&moved, packed->objects);",
        "",
        quick=True,
    ),
    Fault(
        "unpacked-context-not-pinned",
        "heap/pack/reuse.c",
        "relocate(moved, slot) ? heap_pin(h, *slot) : CAY_OK",
        "relocate(moved, slot), CAY_OK",
        debug="pack",
    ),
    Fault(
        "changed-reference-not-packed",
        "heap/pack/pack.c",
        " || !has_same_references(packed)",
        " || (has_same_references(packed) && false)",
        program="lightweight_packing",
    ),
    Fault(
        "changed-context-not-packed",
        "heap/pack/pack.c",
        "retains->contexts_changed | ",
        "",
        program="lightweight_packing",
    ),
    Fault(
        "unbounded-lifo-streak",
        "runtime/scheduler/run_queue.c",
        "self->lifo_streak++ < MAX_LIFO_STREAK",
        "true",
        program="lightweight_scheduling",
    ),
    Fault(
        "timer-not-registered",
        "runtime/scheduler/timer_shard.c",
        "waker_wake(lightweight_get_waker(item));",
        "",
        program="lightweight_scheduling",
    ),
    Fault(
        "long-callback-not-handed-off",
        "runtime/scheduler/handoff.c",
        "is_active |= observe(each, now);",
        "is_active |= !now && observe(each, now);",
        program="lightweight_scheduling",
    ),
    # Frozen graphs.
    Fault(
        "frozen-area-not-marked",
        "heap/gc/mark.c",
        "frozen_mark(m->heap, value)",
        "(void)m",
        program="runtime_frozen_lifetime",
    ),
    Fault(
        "frozen-area-not-shared",
        "ports/message/message.c",
        "unlikely(copy.has_frozen_objects)",
        "false",
        program="runtime_frozen_lifetime",
    ),
    Fault(
        "frozen-area-not-released",
        "heap/gc/cycle.c",
        "frozen_sweep_step(h)",
        "false",
        program="runtime_frozen_lifetime",
    ),
]
