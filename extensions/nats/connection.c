/* The public calls that create, close and describe a connection. */
#include "extensions/nats/gateway.h"
#include "extensions/nats/state.h"
#include <inttypes.h>

static constexpr uint64_t DEFAULT_TIMEOUT = CAY_SECONDS(5);
static constexpr uint64_t MIN_TIMEOUT = CAY_MS(100);
static constexpr uint64_t MAX_TIMEOUT = CAY_SECONDS(3600);

enum {
    DEFAULT_MAX_MESSAGE_BYTES = 64 << 20,
    MAX_MESSAGE_BYTES = 1 << 30,
    DEFAULT_MAX_MESSAGE_OBJECTS = 4 << 20,
    DEFAULT_MAX_PORTS = 1 << 18
};

static cay_status encode_port(void *nats, cay_port port, void *address) {
    connection_lock(nats);
    cay_status status = port_to_address(nats, port, address);
    connection_unlock(nats);
    return status;
}

static cay_status decode_port(void *nats, const void *address, cay_port *port) {
    connection_lock(nats);
    cay_status status = address_to_port(nats, address, false, port);
    connection_unlock(nats);
    return status;
}

static cay_status resolve_options(cay_nats_options *options) {
    if (!options->timeout) options->timeout = DEFAULT_TIMEOUT;
    if (!options->max_message_bytes) options->max_message_bytes = DEFAULT_MAX_MESSAGE_BYTES;
    if (!options->max_message_objects) options->max_message_objects = DEFAULT_MAX_MESSAGE_OBJECTS;
    if (!options->max_ports) options->max_ports = DEFAULT_MAX_PORTS;
    if (options->timeout < MIN_TIMEOUT || options->timeout > MAX_TIMEOUT)
        return cay_proxy_error(CAY_INVALID, "`timeout` is %" PRIu64 " ns, outside 100 ms to 1 hour",
                               options->timeout);
    if (options->max_message_bytes > MAX_MESSAGE_BYTES)
        return cay_proxy_error(CAY_INVALID, "`max_message_bytes` is %zu, above 1 GiB",
                               options->max_message_bytes);
    return CAY_OK;
}

/* connection_release must follow either way. */
static cay_status init_connection(cay_nats *nats, const char *url,
                                  const cay_nats_options *options) {
    nats->reference_count = 1;
    nats->tick_interval = options->timeout / TICKS_PER_TIMEOUT;
    nats->max_ports = options->max_ports;
    nats->codec = (codec){.max_bytes = options->max_message_bytes,
                          .max_objects = options->max_message_objects,
                          .encode_port = encode_port,
                          .decode_port = decode_port,
                          .context = nats};
    nats->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    sem_init(&nats->started, 0, 0);
    cay_status status = client_init(&nats->client, url, options, nats->subject, &nats->lock);
    if (!status) status = fill_random(&nats->node, sizeof nats->node);
    if (!status) status = fill_random(&nats->hash_seed, sizeof nats->hash_seed);
    wire_format_node_subject(nats->subject, &nats->node);
    sessions_init(nats);
    outbound_init(nats);
    inbound_init(nats);
    calls_init(nats);
    replies_init(nats);
    exported_ports_init(nats);
    balancers_init(nats);
    names_init(nats);
    lookups_init(nats);
    return status;
}

static cay_status create_connection(const char *url, cay_nats_options options, cay_nats **created) {
    cay_status status = resolve_options(&options);
    if (status) return status;
    cay_nats *nats = calloc(1, sizeof *nats);
    if (!nats) return report_no_memory("the connection");
    status = init_connection(nats, url, &options);
    if (!status) status = gateway_start(nats);
    if (status)
        connection_release(nats);
    else
        *created = nats;
    return status;
}

static cay_status report_status(const char *call, cay_status status) {
    return status ? cay_proxy_error(status, "%s: %s", call, cay_error_detail()) : CAY_OK;
}

cay_status cay_nats_connect(const char *url, const cay_nats_options *options, cay_nats **nats) {
    if (!nats) return cay_proxy_error(CAY_INVALID, "%s: `nats` is NULL", __func__);
    *nats = nullptr;
    return report_status(__func__,
                         create_connection(url, options ? *options : (cay_nats_options){}, nats));
}

cay_status cay_nats_close(cay_nats *nats, uint64_t timeout) {
    if (!nats) return CAY_OK;
    cay_status status = gateway_stop(nats, timeout);
    connection_release(nats);
    return report_status(__func__, status);
}

cay_nats_stats cay_nats_stats_of(cay_nats *nats) {
    connection_lock(nats);
    cay_nats_stats stats = {.connected = nats->client.is_connected && !nats->has_exited,
                            .peers = nats->sessions.by_node.count,
                            .remote_ports = nats->outbound.by_port.count,
                            .reachable_ports = nats->exported_ports.by_port.count,
                            .calls = nats->calls.by_id.count + nats->replies.by_port.count +
                                     nats->plain_calls.pending_count,
                            .reconnects = nats->connect_count - 1,
                            .bytes_sent = nats->transmitter.byte_count};
    connection_unlock(nats);
    return stats;
}
