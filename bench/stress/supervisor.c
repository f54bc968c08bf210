/* The supervisor: restarts the workers, pings, pauses, stops and kills them, and checks each exit
 * status. */
#include "round_state.h"

#include <limits.h>
#include <string.h>

static void format_slot_name(size_t index, char name[static 16]) {
    snprintf(name, 16, "worker %u", (unsigned)index);
}

bool look_up_worker(size_t index, cay_port *inbox) {
    char name[16];
    format_slot_name(index, name);
    cay_status status = cay_lookup(name, inbox);
    if (status) EXPECT_STATUS(status, CAY_NOT_FOUND);
    return status == CAY_OK;
}

static bool is_round_over(const round_state *round) { return cay_now() >= round->end_time; }

/* The worker may have exited concurrently. */
static void expect_ok_or_closed(cay_status status) {
    if (status) EXPECT_STATUS(status, CAY_CLOSED);
}

static void stop_worker(worker_slot *slot) {
    expect_ok_or_closed(cay_stop(slot->inbox, CAY_FOREVER));
    slot->stopped = true;
}

static void reset_slot(worker_slot *slot) {
    slot->inbox.id = 0;
    slot->planned_failure = CAY_OK;
    slot->unfinished = 0;
    slot->killed = slot->paused = slot->stopped = false;
}

static void on_worker_failed(cay_status reason, void *result, void *context) {
    worker_slot *slot = context;
    if (reason != CAY_KILLED || !slot->killed) EXPECT_STATUS(reason, slot->planned_failure);
    reset_slot(slot);
}

static void on_worker_restarted(cay_port inbox, void *context) {
    worker_slot *slot = context;
    EXPECT(!slot->inbox.id);
    slot->inbox = inbox;
    counter_add(COUNTER_RESTARTS, 1);
    if (is_round_over(slot->round)) stop_worker(slot);
}

static void start_worker(worker_slot *slot);

static void on_worker_finished(cay_status reason, void *result, void *context) {
    worker_slot *slot = context;
    EXPECT_OK(reason);
    EXPECT(slot->stopped && !slot->planned_failure);
    if (slot->unfinished)
        report_mismatch("an isolate finished before its calls and jobs had completed");
    expect_all_delivered_to(slot->inbox);
    reset_slot(slot);
    if (!is_round_over(slot->round)) start_worker(slot);
}

static void start_worker(worker_slot *slot) {
    format_slot_name(slot->index, slot->name);
    cay_supervise_options options = {.isolate = slot->isolate,
                                     .max_restarts = UINT_MAX,
                                     .backoff = CAY_US(100),
                                     .max_backoff = CAY_MS(2),
                                     .restarted = on_worker_restarted,
                                     .failed = on_worker_failed};
    options.isolate.name = slot->name;
    worker_arguments *arguments = cay_new(worker_arguments);
    arguments->slot = slot;
    EXPECT_OK(cay_supervise(run_worker, arguments, &options, on_worker_finished, slot, &slot->inbox,
                            NULL));
}

static void on_ping_reply(cay_status status, void *result, void *context) {
    round_state *round = context;
    expect_ok_or_closed(status);
    EXPECT(round->pending_pings--);
    counter_add(COUNTER_COMPLETIONS, 1);
}

static void control_worker(round_state *round, worker_slot *slot) {
    size_t choice = random_below(&round->rng, round->kind == ROUND_FAILURES ? 24 : 8);
    if (slot->paused) {
        expect_ok_or_closed(cay_resume(slot->inbox));
        slot->paused = false;
    } else if (choice < 4) {
        cay_status status = cay_ping(slot->inbox, CAY_FOREVER, on_ping_reply, round, NULL);
        expect_ok_or_closed(status);
        round->pending_pings += status == CAY_OK;
    } else if (choice == 8 || choice == 9) {
        expect_ok_or_closed(cay_kill(slot->inbox));
        slot->killed = true;
    } else if (choice == 10) {
        stop_worker(slot);
    } else if (choice > 20 && !slot->stopped) {
        expect_ok_or_closed(cay_pause(slot->inbox));
        slot->paused = true;
    }
}

static void control_probe(round_state *round) {
    if (!round->probe.inbox.id && one_in(&round->rng, 2))
        start_probe(&round->probe, random_u64(&round->rng));
    if (!round->probe.inbox.id || round->kind != ROUND_FAILURES || !one_in(&round->rng, 8)) return;
    expect_ok_or_closed(cay_kill(round->probe.inbox));
    round->probe.killed = true;
}

/* Counts the workers whose objects are packed, so that a test can tell that packing took place. */
static void count_packed_workers(void) {
    cay_inspection *inspection;
    EXPECT_OK(cay_inspect(&inspection));
    for (size_t i = 0; i < inspection->count; i++) {
        const cay_isolate_info *info = &inspection->isolates[i];
        counter_add(COUNTER_PACKED, info->residency == CAY_PACKED && info->heap.used_bytes > KIB &&
                                        strncmp(info->name, "worker ", strlen("worker ")) == 0);
    }
    cay_inspection_free(inspection);
}

static void on_tick(void *context) {
    round_state *round = context;
    if (!is_round_over(round)) {
        worker_slot *slot = &round->slots[random_below(&round->rng, round->slot_count)];
        if (slot->inbox.id) control_worker(round, slot);
        if (round->kind != ROUND_LARGE_HEAP) control_probe(round);
        if (one_in(&round->rng, 8)) count_packed_workers();
        return;
    }
    EXPECT_OK(cay_cancel(round->tick));
    for (size_t i = 0; i < round->slot_count; i++)
        if (round->slots[i].inbox.id) stop_worker(&round->slots[i]);
}

void run_supervisor(void *argument) {
    round_state *round = argument;
    for (size_t i = 0; i < round->slot_count; i++) start_worker(&round->slots[i]);
    EXPECT_OK(cay_every(CAY_MS(2), on_tick, round, &round->tick));
}
