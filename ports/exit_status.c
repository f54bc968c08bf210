/* Stores exit statuses in inbox slots. A clean exit leaves nothing: a stale inbox means CAY_OK
 * unless a failure of that generation or a later one was forgotten. A result stays until it is
 * collected, and a failure until MAX_KEPT_FAILURES later ones evict it. */
#include "ports/exit_status.h"

#include "ports/lock.h"
#include "ports/waiters.h"
#include <stdio.h>
#include <stdlib.h>

enum { MAX_KEPT_FAILURES = 4096 };

/* In the storage of an ended inbox. */
typedef struct exit_record {
    task_result result;
    char *error_message;
    const void *group; /* nullptr once the group has ended and only the status is left */
} exit_record;

static uint64_t failed_inboxes[MAX_KEPT_FAILURES];
static uint32_t failure_count;
static uint32_t grouped_count; /* of records that have a group */

static exit_record *get_record(port *slot) { return (exit_record *)(void *)slot->storage; }

static char *take_error_message(port *slot) {
    char *error_message = get_record(slot)->error_message;
    get_record(slot)->error_message = nullptr;
    return error_message;
}

static void print_error_message(char *error_message) {
    if (error_message) fputs(error_message, stderr);
    free(error_message);
}

/* Empties the locked slot's record. Frees the slot, or only unlocks it if it keeps a failure. */
static task_result take_result(port *slot, bool keeps_failure) {
    exit_record *record = get_record(slot);
    task_result result = task_result_take(&record->result);
    char *error_message = take_error_message(slot);
    if (record->group) fetch_add(&grouped_count, -1);
    record->group = nullptr;
    if (result.status && keeps_failure) {
        record->result.status = result.status;
        port_unlock(slot);
    } else {
        if (result.status) port_table_mark_forgotten(slot);
        port_free(slot);
    }
    print_error_message(error_message);
    return result;
}

static port *find_ended(cay_port inbox) {
    port *slot = port_kind_of(inbox) == PORT_INBOX ? port_find_any(inbox) : nullptr;
    if (!slot || slot->ended) return slot;
    port_unlock(slot);
    return nullptr;
}

static void record_failure(cay_port inbox) {
    uint64_t *entry = &failed_inboxes[fetch_add(&failure_count, 1) % MAX_KEPT_FAILURES];
    port *evicted = find_ended((cay_port){exchange(entry, inbox.id)});
    if (!evicted) return;
    task_result result = take_result(evicted, false);
    task_result_clear(&result);
}

bool exit_publish(port *inbox, task_result *result, char *error_message, const void *group) {
    port_lock(inbox);
    cay_port name = port_get_id(inbox);
    bool has_failed = result->status != CAY_OK;
    bool is_watched = port_find_watcher(inbox);
    bool keeps_error_message = has_failed && error_message && !is_watched;
    port_waiters waiters = port_detach_waiters(inbox, result, CAY_CLOSED);
    if (has_failed || (result->value && !is_watched)) {
        fetch_add(&grouped_count, 1);
        inbox->ended = true;
        *get_record(inbox) =
            (exit_record){.result = has_failed ? task_result_new(result->status, result->detail)
                                               : task_result_take(result),
                          .error_message = keeps_error_message ? error_message : nullptr,
                          .group = group};
        port_unlock(inbox);
    } else {
        port_free(inbox);
    }
    port_post_waiters(&waiters, result);
    if (!keeps_error_message) free(error_message);
    if (has_failed) record_failure(name);
    return keeps_error_message;
}

task_result exit_collect(port *locked, cay_port inbox, bool is_observer) {
    if (!locked) {
        if (port_table_is_clean_exit(inbox)) return (task_result){};
        return task_result_new(CAY_CLOSED,
                               "the isolate has ended, and its reason is no longer known");
    }
    const task_result *kept = &get_record(locked)->result;
    if (!kept->status && !is_observer) return take_result(locked, false);
    if (!is_observer) free(take_error_message(locked));
    task_result result = task_result_new(kept->status, kept->detail);
    port_unlock(locked);
    return result;
}

bool exit_has_error_message(cay_port inbox) {
    port *slot = find_ended(inbox);
    if (!slot) return false;
    bool is_kept = get_record(slot)->error_message;
    port_unlock(slot);
    return is_kept;
}

void exit_print_error(cay_port inbox) {
    port *slot = find_ended(inbox);
    if (!slot) return;
    char *error_message = take_error_message(slot);
    port_unlock(slot);
    print_error_message(error_message);
}

static void forget_if_in_group(cay_port name, void *group) {
    port *slot = find_ended(name);
    if (!slot) return;
    if (get_record(slot)->group != group) {
        port_unlock(slot);
        return;
    }
    task_result result = take_result(slot, true);
    task_result_clear(&result);
}

void exits_forget(const void *group) {
    if (load_relaxed(&grouped_count)) port_table_visit(forget_if_in_group, (void *)group);
}
