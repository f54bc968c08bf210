/* One round: chooses its heap options, runs it under cay_run or cay_attach, and checks the
 * totals. */
#include "foreign_thread.h"
#include "round_state.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Headroom for the model's size estimates, for messages, and for conservatively retained
 * garbage. */
enum { LIMIT_PER_LIVE_BYTE = 16, MIN_LIMIT_BYTES = 4 * MIB };

/* The debug modes do work in proportion to the heap at every allocation or collection. */
static size_t get_max_live_bytes(void) {
    const char *debug = getenv("CAY_DEBUG");
    if (!debug) return 24 * MIB;
    return strstr(debug, "stress") ? 32 * KIB : strstr(debug, "interleave") ? 512 * KIB : 4 * MIB;
}

static void configure_slot(round_state *round, worker_slot *slot) {
    rng_state *rng = &round->rng;
    cay_heap_options *heap = &slot->isolate.heap;
    slot->rng.state = random_u64(rng);
    if (one_in(rng, 2)) heap->pause_aim = CAY_US(20) + random_size(rng, CAY_MS(2));
    if (one_in(rng, 2)) slot->isolate.inbox_bound = 1 + random_size(rng, MIB);
    slot->isolate.lightweight = one_in(rng, 2);
    slot->mutator.no_thread_bound = slot->isolate.lightweight && !one_in(rng, 4);
    size_t max_bytes = get_max_live_bytes();
    if (round->kind == ROUND_LARGE_HEAP) {
        slot->mutator.target_live_bytes = max_bytes / 4 + random_below(rng, max_bytes / 4 * 3);
        return;
    }
    if (slot->mutator.no_thread_bound && !one_in(rng, 3)) {
        slot->mutator.is_packable = true;
        slot->mutator.target_live_bytes = 2 * KIB + random_size(rng, CAY_BLOCK_BYTES);
        return;
    }
    slot->mutator.target_live_bytes = 16 * KIB + random_size(rng, min_size(max_bytes, 2 * MIB));
    if (one_in(rng, 2))
        slot->mutator.target_live_bytes += random_below(rng, min_size(max_bytes, MIB));
    heap->no_helpers = one_in(rng, 4);
    size_t limit =
        (MIN_LIMIT_BYTES + LIMIT_PER_LIVE_BYTE * slot->mutator.target_live_bytes) / MIB * MIB;
    switch (random_below(rng, 3)) {
    case 0: return;
    case 1: heap->limit_bytes = limit; break;
    default:
        heap->allowance_bytes = one_in(rng, 2) ? 0 : limit / 2;
        heap->region_bytes = limit - heap->allowance_bytes;
        heap->region = aligned_alloc(CAY_BLOCK_BYTES, heap->region_bytes);
        EXPECT(heap->region);
        slot->mutator.in_region = true;
    }
    slot->mutator.limit = limit;
}

static void configure_round(round_state *round) {
    round->slot_count = round->kind == ROUND_PING_PONG ? 0
                        : round->kind == ROUND_LARGE_HEAP
                            ? 1
                            : 2 + random_below(&round->rng, MAX_WORKERS - 1);
    round->max_message_bytes = 4 * MIB;
    for (size_t i = 0; i < round->slot_count; i++) {
        worker_slot *slot = &round->slots[i];
        *slot = (worker_slot){.round = round, .index = i};
        configure_slot(round, slot);
        round->max_message_bytes =
            min_size(round->max_message_bytes, 128 * KIB + slot->mutator.target_live_bytes / 2);
    }
}

static void run_attached(cay_entry *entry, round_state *round, const cay_run_options *options) {
    EXPECT_OK(cay_attach(&(cay_attach_options){.run = *options}));
    struct pollfd wake_fd = {.events = POLLIN};
    EXPECT_OK(cay_pump_descriptor(&wake_fd.fd));
    EXPECT_OK(cay_guarded(entry, round));
    while (cay_has_work()) {
        uint64_t timeout = cay_pump_timeout();
        poll(&wake_fd, 1,
             timeout == CAY_FOREVER ? -1 : (int)((timeout + CAY_MS(1) - 1) / CAY_MS(1)));
        EXPECT_OK(cay_pump(random_size(&round->rng, CAY_MS(1))));
    }
    EXPECT_OK(cay_detach());
}

void stress_run_round(round_kind kind, uint64_t seed, uint64_t duration) {
    check_begin_round(kind, seed);
    configure_malloc();
    round_state round = {.kind = kind, .rng = {seed}, .end_time = cay_now() + duration};
    configure_round(&round);
    cay_run_options options = {.main.name = "supervisor",
                               .workers = (unsigned)random_below(&round.rng, 4)};
    cay_entry *entry = kind == ROUND_PING_PONG ? run_ping_pong : run_supervisor;
    foreign_thread_start(random_u64(&round.rng), round.slot_count, round.end_time);
    if (one_in(&round.rng, 3))
        run_attached(entry, &round, &options);
    else
        EXPECT_OK(cay_run(entry, &round, &options));
    foreign_thread_join();

    check_message_records();
    EXPECT(round.pending_pings == 0 && !round.probe.inbox.id);
    EXPECT(counter_get(COUNTER_NATIVES_DESTROYED) == counter_get(COUNTER_NATIVES_CREATED));
    for (size_t i = 0; i < round.slot_count; i++) {
        EXPECT(!round.slots[i].inbox.id);
        free(round.slots[i].isolate.heap.region);
    }
}
