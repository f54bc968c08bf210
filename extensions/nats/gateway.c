/* The gateway's events: those of the client, the tick, commands and signals, its start and its end.
 *
 * Closing:  unexport, DRAIN ─► all credited and acknowledged ─► RESET, end of output ─► the server
 * closes. The timeout or the loss of the server cuts that short. */
#include "extensions/nats/gateway.h"

#include "extensions/cbor/type_set.h"
#include "extensions/nats/commands.h"
#include "extensions/nats/receive.h"
#include "extensions/nats/state.h"
#include "extensions/nats/teardown.h"
#include <signal.h>

static bool has_undelivered(const session *peer) {
    FOR_EACH_ENTRY (outbound_channel, channel, &peer->outbound_channels, in_session) {
        if (outbound_has_undelivered(channel)) return true;
    }
    return false;
}

static bool is_drained(const session *peer) {
    return peer->acknowledged >= peer->drain_offset && !has_undelivered(peer);
}

static bool is_ready_to_finish(const cay_nats *nats) {
    FOR_EACH_ENTRY (session, peer, &nats->sessions.all, in_all) {
        if (!is_drained(peer)) return false;
    }
    return !nats->plain_calls.pending_count;
}

/* Asks peers to confirm what has been sent so far. Later traffic, such as credit for a peer that
 * never pauses, is not waited for. */
static void begin_closing(cay_nats *nats) {
    if (nats->is_closing) return;
    nats->is_closing = true;
    names_unexport_all(nats);
    lookups_fail_all(nats);
    inbound_send_all_credit(nats);
    FOR_EACH_ENTRY (session, peer, &nats->sessions.all, in_all) {
        peer->drain_offset = peer->sent + peer->queued;
        if (!is_drained(peer)) session_put_frame(nats, peer, (frame){.kind = FRAME_DRAIN}, nullptr);
    }
}

static void finish_closing(cay_nats *nats) {
    inbound_send_all_credit(nats);
    transmit_queue_all(nats);
    wire_result result = nats->final_result;
    FOR_EACH_ENTRY (session, peer, &nats->sessions.all, in_all) {
        if (has_undelivered(peer))
            result = wire_make_result(CAY_TIMED_OUT, "messages were still in transit");
    }
    teardown_all_sessions(nats, "the connection was closed", "the peer closed its connection");
    nats->final_result = result;
    client_finish(&nats->client);
}

/* Ends each of the gateway's own callbacks, and unlocks. */
static void finish_event(cay_nats *nats) {
    teardown_failed_sessions(nats);
    inbound_observe_ports(nats);
    transmit_as_gateway(nats);
    if (nats->is_closing && is_ready_to_finish(nats)) finish_closing(nats);
    bool is_done = nats->is_closing && !nats->client.is_connected;
    connection_unlock(nats);
    if (is_done) cay_exit(NULL);
}

static void on_tick(void *) {
    cay_nats *nats = cay_state();
    client_tick(&nats->client);
    connection_lock(nats);
    nats->tick_count++;
    calls_tick(nats);
    inbound_send_all_credit(nats);
    receive_tick(nats);
    balancers_tick(nats);
    names_tick(nats);
    sessions_free_cached_chunks(nats);
    finish_event(nats);
}

static void exit_isolate(void *) { cay_exit(NULL); }

static void on_control_message(void *message, void *) {
    cay_nats *nats = connection_lock_current();
    if (!cay_is_int(message)) {
        command_execute(nats, message);
    } else if (cay_to_int(message) == SIGNAL_CLOSE) {
        begin_closing(nats);
        if (nats->close_timeout != CAY_FOREVER &&
            cay_after(nats->close_timeout, exit_isolate, nullptr, nullptr)) {
            connection_unlock(nats);
            cay_exit(NULL);
        }
    }
    finish_event(nats);
}

/* The client's callbacks. */

static void exit_with_error(cay_nats *nats, cay_status status) {
    connection_lock(nats);
    nats->final_result = wire_make_result(status, cay_error_detail());
    connection_unlock(nats);
    cay_exit(NULL);
}

static void on_connected(cay_status status, void *context) {
    cay_nats *nats = context;
    if (status) exit_with_error(nats, status);
    connection_lock(nats);
    names_handle_connect(nats);
    if (!nats->connect_count++) sem_post(&nats->started);
    finish_event(nats);
}

static void on_disconnected(void *) {
    cay_nats *nats = connection_lock_current();
    (void)cay_proxy_error(CAY_DISCONNECTED, "the connection to the NATS server was lost: %s",
                          nats->client.last_error);
    wire_result result = wire_make_result(CAY_DISCONNECTED, cay_error_detail());
    teardown_all_sessions(nats, result.detail, nullptr);
    names_handle_disconnect(nats);
    finish_event(nats);
}

static void on_message(const operation *message, void *context) {
    cay_nats *nats = context;
    if (message->subscription_id != INBOX_SUBSCRIPTION_ID) {
        names_handle_message(nats, message);
        return;
    }
    packet incoming;
    if (!wire_read_packet(message->payload, &incoming)) return;
    connection_lock(nats);
    if (incoming.kind <= PACKET_RESET) receive_packet(nats, &incoming);
    if (incoming.kind == PACKET_FOUND) lookups_handle_found(nats, &incoming);
    connection_unlock(nats);
}

static void on_pong(uint64_t ping_number, void *) {
    cay_nats *nats = connection_lock_current();
    names_handle_pong(nats, ping_number);
    connection_unlock(nats);
}

static void on_subscription_failed(uint64_t ping_number, uint64_t subscription_id,
                                   cay_status status, void *) {
    cay_nats *nats = connection_lock_current();
    names_handle_rejection(nats, ping_number, subscription_id, status);
    connection_unlock(nats);
}

static void on_idle(void *) { finish_event(connection_lock_current()); }

/* Start and end. */

static void clean_up(void *) {
    cay_nats *nats = connection_lock_current();
    begin_closing(nats);
    finish_closing(nats);
    nats->has_exited = true;
    exported_ports_free(nats);
    sessions_free_cached_chunks(nats);
    connection_unlock(nats);
}

static void start_isolate(void *context) {
    static const client_callbacks callbacks = {on_connected, on_disconnected,        on_message,
                                               on_pong,      on_subscription_failed, on_idle};
    cay_nats *nats = context;
    cay_set_state(nats);
    nats->inbox = cay_self();
    /* Creating a type can fail the isolate, which must not happen later under the lock. */
    (void)CAY_TYPE(cay_nats_found);
    cay_status status = type_set_add(&nats->codec.allowed_types, CAY_TYPE(cay_request));
    if (!status) status = cay_at_exit(clean_up, nullptr);
    if (!status)
        status = cay_port_open(on_control_message, nullptr,
                               &(cay_port_options){.bound = CAY_UNBOUNDED}, &nats->control);
    if (!status) status = cay_on_stop(exit_isolate, nullptr);
    if (!status) status = cay_every(nats->tick_interval, on_tick, nullptr, nullptr);
    if (!status) status = client_start(&nats->client, &callbacks, nats);
    if (status) exit_with_error(nats, status);
}

static void *run_thread(void *context) {
    cay_nats *nats = context;
    pthread_setname_np(pthread_self(), "cay-nats");
    cay_status status = cay_run(start_isolate, nats, &(cay_run_options){.main.name = "cay-nats"});
    connection_lock(nats);
    if (status) nats->final_result = wire_make_result(status, cay_error_detail());
    nats->has_exited = true;
    connection_unlock(nats);
    sem_post(&nats->started);
    return nullptr;
}

static cay_status join_thread(cay_nats *nats) {
    pthread_join(nats->thread, nullptr);
    const wire_result *result = &nats->final_result;
    return result->status ? cay_proxy_error(result->status, "%s", result->detail) : CAY_OK;
}

/* The thread blocks all signals, which are for the program's own threads. */
static int create_thread(cay_nats *nats) {
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setsigmask_np(&attributes, &all_signals);
    if (!error) error = pthread_create(&nats->thread, &attributes, run_thread, nats);
    pthread_attr_destroy(&attributes);
    return error;
}

cay_status gateway_start(cay_nats *nats) {
    int error = create_thread(nats);
    if (error) return cay_proxy_error(CAY_NO_THREADS, "pthread_create: %s", strerrordesc_np(error));
    while (sem_wait(&nats->started)) continue;
    connection_lock(nats);
    bool has_connected = nats->connect_count;
    connection_unlock(nats);
    return has_connected ? CAY_OK : join_thread(nats);
}

cay_status gateway_stop(cay_nats *nats, uint64_t timeout) {
    nats->close_timeout = timeout;
    /* A stop needs no memory, but ends the gateway without draining. */
    if (cay_post_int(nats->control, SIGNAL_CLOSE, 0)) cay_stop(nats->inbox, CAY_FOREVER);
    return join_thread(nats);
}
