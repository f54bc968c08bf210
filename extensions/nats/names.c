/* Keeps the server's subscriptions in step with the exports, and serves their messages.
 *
 * The server reports only a rejected SUB, and not always which one. So a PING follows each SUB: an
 * error before its PONG belongs to that SUB. */
#include "extensions/nats/names.h"

#include "extensions/nats/state.h"

/* Each retry adds a line to the server's log, so they are few. */
enum { MAX_RETRIES_PER_TIMEOUT = 64 };

typedef struct exported_name {
    hash_node by_text;
    list_node exports; /* never empty */
    bool is_shared;
    char text[];
} exported_name;

typedef struct export_entry {
    uint64_t id; /* also of its subscription */
    exported_name *name;
    cay_port port;
    port_address address;
    cay_port reply_port; /* of cay_nats_export, until that has completed */
    uint64_t ping_number;
    cay_task observer;
    hash_node by_id;
    list_node in_state, in_name;
} export_entry;

void names_init(cay_nats *nats) {
    name_table *table = &nats->names;
    table->by_text = HASH_TABLE_BY_STRING(exported_name, by_text, text, nats->hash_seed);
    table->exports_by_id = HASH_TABLE_OF(export_entry, by_id, id, nats->hash_seed);
    list_init(&table->unconfirmed);
    list_init(&table->subscribed);
    list_init(&table->unsubscribed);
}

static void move_to_list(export_entry *self, list_node *list) {
    list_remove(&self->in_state);
    list_append(list, &self->in_state);
}

static void subscribe(cay_nats *nats, export_entry *self) {
    char subject[NAME_SUBJECT_BYTES];
    wire_format_name_subject(subject, self->name->text, "*");
    client_subscribe(&nats->client, subject, WIRE_QUEUE_GROUP, self->id);
    self->ping_number = client_ping(&nats->client);
    move_to_list(self, &nats->names.unconfirmed);
}

static void complete_export_call(export_entry *self) {
    cay_status status = self->reply_port.id ? cay_send(self->reply_port, NULL) : CAY_OK;
    if (status) cay_proxy_fail_call(self->reply_port, status, cay_error_detail());
    self->reply_port = (cay_port){};
}

static void remove_export(cay_nats *nats, export_entry *self) {
    complete_export_call(self);
    if (self->observer.id) cay_cancel(self->observer);
    client_unsubscribe(&nats->client, self->id);
    hash_table_remove(&nats->names.exports_by_id, self);
    list_remove(&self->in_state);
    list_remove(&self->in_name);
    if (list_is_empty(&self->name->exports)) {
        hash_table_remove(&nats->names.by_text, self->name);
        free(self->name);
    }
    free(self);
}

static void on_port_closed(cay_status, void *, void *id) {
    cay_nats *nats = connection_lock_current();
    export_entry *self = find_by_context(&nats->names.exports_by_id, id);
    if (self) remove_export(nats, self);
    transmit_and_unlock(nats);
}

static exported_name *add_name(cay_nats *nats, const char *text, bool is_shared) {
    exported_name *name = malloc(sizeof *name + strlen(text) + 1);
    if (!name) return nullptr;
    name->is_shared = is_shared;
    memcpy(name->text, text, strlen(text) + 1);
    list_init(&name->exports);
    hash_table_insert(&nats->names.by_text, name);
    return name;
}

static cay_status report_name_error(cay_status status, const char *call, const char *text,
                                    const char *problem) {
    char excerpt[DETAIL_BYTES / 4];
    return cay_proxy_error(status, "%s: \"%s\" %s", call,
                           text_sanitize(excerpt, sizeof excerpt, text, strlen(text)), problem);
}

cay_status name_export(cay_nats *nats, const char *text, cay_port port, bool is_shared,
                       cay_port reply_port) {
    exported_name *name = hash_table_find(&nats->names.by_text, text);
    if (name && !(name->is_shared && is_shared))
        return report_name_error(CAY_EXISTS, "cay_nats_export", text,
                                 "is already exported by this connection");
    export_entry *self = malloc(sizeof *self);
    if (!self || (!name && !(name = add_name(nats, text, is_shared)))) {
        free(self);
        return report_no_memory("an export");
    }
    *self = (export_entry){.id = connection_allocate_id(nats), .name = name, .port = port};
    hash_table_insert(&nats->names.exports_by_id, self);
    list_append(&name->exports, &self->in_name);
    list_append(&nats->names.unsubscribed, &self->in_state);
    cay_status status = port_to_address(nats, port, &self->address);
    if (!status)
        status =
            cay_proxy_observe(port, on_port_closed, context_from_id(self->id), &self->observer);
    if (status) {
        remove_export(nats, self);
        return status;
    }
    self->reply_port = reply_port;
    if (nats->client.is_connected)
        subscribe(nats, self);
    else
        complete_export_call(self);
    return CAY_OK;
}

cay_status name_unexport(cay_nats *nats, const char *text) {
    exported_name *name = hash_table_find(&nats->names.by_text, text);
    if (!name)
        return report_name_error(CAY_NOT_FOUND, "cay_nats_unexport", text,
                                 "is not exported by this connection");
    /* Removing the last export frees `name`. */
    for (; name; name = hash_table_find(&nats->names.by_text, text))
        remove_export(nats, LIST_ITEM(name->exports.next, export_entry, in_name));
    return CAY_OK;
}

void names_unexport_all(cay_nats *nats) {
    names_handle_disconnect(nats);
    FOR_EACH_ENTRY (export_entry, self, &nats->names.unsubscribed, in_state)
        remove_export(nats, self);
}

void names_handle_connect(cay_nats *nats) {
    FOR_EACH_ENTRY (export_entry, self, &nats->names.unsubscribed, in_state) subscribe(nats, self);
}

void names_handle_disconnect(cay_nats *nats) {
    FOR_EACH_ENTRY (export_entry, self, &nats->names.unconfirmed, in_state)
        complete_export_call(self);
    list_splice(&nats->names.unsubscribed, &nats->names.subscribed);
    list_splice(&nats->names.unsubscribed, &nats->names.unconfirmed);
}

static export_entry *find_unconfirmed(cay_nats *nats, uint64_t ping_number) {
    if (list_is_empty(&nats->names.unconfirmed)) return nullptr;
    export_entry *oldest = LIST_ITEM(nats->names.unconfirmed.next, export_entry, in_state);
    return oldest->ping_number == ping_number ? oldest : nullptr;
}

void names_handle_pong(cay_nats *nats, uint64_t ping_number) {
    export_entry *self = find_unconfirmed(nats, ping_number);
    if (!self) return;
    move_to_list(self, &nats->names.subscribed);
    complete_export_call(self);
}

void names_handle_rejection(cay_nats *nats, uint64_t ping_number, uint64_t subscription_id,
                            cay_status status) {
    export_entry *self = ping_number
                             ? find_unconfirmed(nats, ping_number)
                             : hash_table_find(&nats->names.exports_by_id, &subscription_id);
    if (!self) return;
    move_to_list(self, &nats->names.unsubscribed);
    if (!self->reply_port.id) return;
    (void)cay_proxy_error(status, "cay_nats_export: the server rejected the subscription: %s",
                          nats->client.last_error);
    cay_proxy_fail_call(self->reply_port, status, cay_error_detail());
    self->reply_port = (cay_port){};
    remove_export(nats, self);
}

void names_tick(cay_nats *nats) {
    if (!nats->client.is_connected || nats->tick_count % TICKS_PER_TIMEOUT) return;
    for (int i = 0; i < MAX_RETRIES_PER_TIMEOUT && !list_is_empty(&nats->names.unsubscribed); i++)
        subscribe(nats, LIST_ITEM(nats->names.unsubscribed.next, export_entry, in_state));
}

static void respond_to_find(cay_nats *nats, const export_entry *self, cay_span payload) {
    packet request;
    if (!wire_read_packet(payload, &request) || request.kind != PACKET_FIND) return;
    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, &request.source);
    packet response = {
        .kind = PACKET_FOUND, .request_id = request.request_id, .is_shared = self->name->is_shared};
    connection_lock(nats);
    /* Peers may learn that the port has closed just before this export's observer does. */
    if (port_has_address(nats, self->port))
        transmit_packet(nats, subject, response, &self->address, sizeof self->address);
    connection_unlock(nats);
}

static bool has_suffix(cay_span text, const char *suffix) {
    size_t length = strlen(suffix);
    return text.length >= length && !memcmp(text.bytes + text.length - length, suffix, length);
}

void names_handle_message(cay_nats *nats, const operation *message) {
    const export_entry *self =
        hash_table_find(&nats->names.exports_by_id, &message->subscription_id);
    if (!self) return;
    if (has_suffix(message->subject, ".find")) respond_to_find(nats, self, message->payload);
    if (has_suffix(message->subject, ".call")) plain_call_start(nats, self->port, message);
}
