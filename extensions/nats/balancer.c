/* Round-robin sending over the member slots of a shared name. */
#include "extensions/nats/balancer.h"

#include "extensions/nats/state.h"

enum { SLOT_COUNT = 16 };

typedef struct balancer {
    proxy proxy;
    uint64_t request_id;
    outbound_channel *slots[SLOT_COUNT]; /* nullptr if empty, but never all */
    unsigned next_send_slot, next_refresh_slot;
    unsigned awaited_count; /* responses that a lookup still waits for */
    bool was_used;          /* since the last tick */
    /* The channels, in a slot or not, that may hold an undelivered message of this balancer. */
    vector unsettled;
    hash_node by_name, by_request;
    list_node in_all;
    char name[];
} balancer;

void balancers_init(cay_nats *nats) {
    nats->balancers.by_name = HASH_TABLE_BY_STRING(balancer, by_name, name, nats->hash_seed);
    nats->balancers.by_request = HASH_TABLE_OF(balancer, by_request, request_id, nats->hash_seed);
    list_init(&nats->balancers.all);
}

static bool is_unsettled(const balancer *self, const outbound_channel *member) {
    for (size_t i = 0; i < VECTOR_COUNT(&self->unsettled, outbound_channel *); i++)
        if (VECTOR_ITEMS(&self->unsettled, outbound_channel *)[i] == member) return true;
    return false;
}

static void remove_settled(balancer *self) {
    outbound_channel **channels = VECTOR_ITEMS(&self->unsettled, outbound_channel *);
    size_t kept_count = 0;
    for (size_t i = 0; i < VECTOR_COUNT(&self->unsettled, outbound_channel *); i++)
        if (outbound_has_undelivered(channels[i])) channels[kept_count++] = channels[i];
    self->unsettled.size = kept_count * sizeof *channels;
}

static cay_status enqueue_for_member(proxy *base, vector *body, cay_port reply_port) {
    balancer *self = (balancer *)base;
    self->was_used = true;
    for (int i = 0; i < SLOT_COUNT; i++) {
        outbound_channel *member = self->slots[self->next_send_slot++ % SLOT_COUNT];
        /* A member whose session has failed would report CAY_CLOSED, though this port is open. */
        if (!member || member->session->error) continue;
        self->unsettled.failed = false;
        if (!reply_port.id && !is_unsettled(self, member) &&
            !vector_append(&self->unsettled, &member, sizeof member))
            return report_no_memory("a shared name's member");
        cay_status status = outbound_enqueue(&member->proxy, body, reply_port);
        if (status != CAY_FULL) return status;
    }
    return cay_proxy_error(CAY_FULL, "all exporters of the shared name are full");
}

static cay_status send_to_balancer(const void *message, void *self) {
    return proxy_send_or_call(self, message, enqueue_for_member);
}

static balancer *open_balancer(cay_nats *nats, const char *name) {
    balancer *self = proxy_open(nats, sizeof *self + strlen(name) + 1,
                                (cay_proxy_hooks){.send = send_to_balancer});
    if (!self) return nullptr;
    memcpy(self->name, name, strlen(name) + 1);
    self->request_id = connection_allocate_id(nats);
    hash_table_insert(&nats->balancers.by_name, self);
    hash_table_insert(&nats->balancers.by_request, self);
    list_append(&nats->balancers.all, &self->in_all);
    return self;
}

static void close_balancer(cay_nats *nats, balancer *self, const wire_result *result) {
    hash_table_remove(&nats->balancers.by_name, self);
    hash_table_remove(&nats->balancers.by_request, self);
    list_remove(&self->in_all);
    vector_free(&self->unsettled);
    proxy_close(&self->proxy, result->status, result->detail);
}

static void request_members(cay_nats *nats, const balancer *self) {
    for (int i = 0; i < SLOT_COUNT; i++) transmit_find(nats, self->name, self->request_id);
}

static void fill_slot(balancer *self, outbound_channel *member) {
    member->is_balanced = true;
    self->slots[self->next_refresh_slot++ % SLOT_COUNT] = member;
    cay_proxy_room(self->proxy.port);
}

cay_status balancer_join(cay_nats *nats, const char *name, const port_address *member,
                         cay_port *port) {
    outbound_channel *channel;
    cay_status status = outbound_get(nats, member, true, &channel);
    if (status) return status;
    balancer *self = hash_table_find(&nats->balancers.by_name, name);
    if (!self && !(self = open_balancer(nats, name))) return CAY_NO_MEMORY;
    fill_slot(self, channel);
    *port = self->proxy.port;
    self->awaited_count = SLOT_COUNT;
    request_members(nats, self);
    return CAY_OK;
}

cay_port balancer_add_member(cay_nats *nats, uint64_t request_id, const port_address *member) {
    balancer *self = hash_table_find(&nats->balancers.by_request, &request_id);
    outbound_channel *channel;
    if (!self || outbound_get(nats, member, true, &channel)) return (cay_port){};
    fill_slot(self, channel);
    return self->awaited_count && !--self->awaited_count ? self->proxy.port : (cay_port){};
}

bool balancer_is_open(const cay_nats *nats, const char *name, cay_port port) {
    const balancer *self = hash_table_find(&nats->balancers.by_name, name);
    return self && cay_port_equal(self->proxy.port, port);
}

void balancers_notify_writable(cay_nats *nats) {
    FOR_EACH_ENTRY (balancer, self, &nats->balancers.all, in_all) cay_proxy_room(self->proxy.port);
}

/* Returns whether any member is left. */
static bool clear_slots(balancer *self, const outbound_channel *member) {
    bool has_member = false;
    for (int i = 0; i < SLOT_COUNT; i++) {
        if (self->slots[i] == member) self->slots[i] = nullptr;
        has_member |= self->slots[i] != nullptr;
    }
    return has_member;
}

void balancers_remove_member(cay_nats *nats, const outbound_channel *member,
                             const wire_result *result) {
    if (!member->is_balanced) return;
    FOR_EACH_ENTRY (balancer, self, &nats->balancers.all, in_all) {
        remove_settled(self);
        if (!clear_slots(self, member) || is_unsettled(self, member))
            close_balancer(nats, self, result);
    }
}

void balancers_tick(cay_nats *nats) {
    FOR_EACH_ENTRY (balancer, self, &nats->balancers.all, in_all) {
        remove_settled(self);
        /* A channel that a balancer points at is marked at each tick, and so is never evicted. */
        for (int i = 0; i < SLOT_COUNT; i++)
            if (self->slots[i]) outbound_mark_used(nats, self->slots[i]);
        for (size_t i = 0; i < VECTOR_COUNT(&self->unsettled, outbound_channel *); i++)
            outbound_mark_used(nats, VECTOR_ITEMS(&self->unsettled, outbound_channel *)[i]);
        if (self->was_used) request_members(nats, self);
        self->was_used = false;
    }
}
