/* Probes of calls and lifecycles: forwarding, gathering, named isolates and supervised groups. */
#include "api_probe.h"

enum { MAX_CALL_COUNT = 6, MAX_GROUP_SIZE = 4 };

/* The body of a request, which says what its worker does. */
enum { REPLY_VALUE, REPLY_ERROR, EXIT_SILENTLY, ACTION_COUNT };

typedef struct service_state {
    int actions[MAX_CALL_COUNT];
    size_t last_index, next_index;
} service_state;

/* The probe may have been killed, so a reply can find the call over. */
static void handle_forwarded_request(void *message) {
    const cay_request *request = message;
    if (request->body == cay_from_int(REPLY_VALUE)) cay_reply(request, cay_string_new("value"));
    if (request->body == cay_from_int(REPLY_ERROR))
        cay_reply_error(request, CAY_NOT_FOUND, "error");
}

static void forward_request(void *request, void *) {
    EXPECT_OK(cay_spawn(handle_forwarded_request, request,
                        &(cay_isolate_options){.lightweight = true}, NULL));
}

static void run_router(void *) { cay_listen(cay_self(), forward_request, NULL); }

static void on_results(cay_status status, void *results, void *context) {
    static const cay_status statuses[ACTION_COUNT] = {CAY_OK, CAY_NOT_FOUND, CAY_CLOSED};
    api_probe *self = context;
    const service_state *state = self->state;
    EXPECT_OK(status);
    record_callback(self);
    for (size_t i = 0; i < cay_length(results); i++) {
        const cay_call_result *result = cay_array_get(results, i);
        EXPECT_STATUS(result->status, statuses[state->actions[i]]);
        EXPECT(cay_length(result->status ? (void *)result->error : result->value) >= 5);
    }
}

void probe_calls(api_probe *self) {
    service_state *state = self->state = allocate_zeroed(sizeof *state);
    cay_isolate_options options = {.bond = CAY_DEPENDENT,
                                   .lightweight = random_below(self->rng, 2)};
    cay_port router, ports[MAX_CALL_COUNT];
    EXPECT_OK(cay_spawn(run_router, NULL, &options, &router));
    size_t count = random_below(self->rng, MAX_CALL_COUNT + 1);
    cay_array *bodies = cay_array_new(count);
    for (size_t i = 0; i < count; i++) {
        ports[i] = router;
        state->actions[i] = (int)random_below(self->rng, ACTION_COUNT);
        cay_array_set(bodies, i, cay_from_int(state->actions[i]));
    }
    EXPECT_OK(cay_call_all(ports, count, bodies, CAY_FOREVER, on_results, self, NULL));
    expect_callback(self);
}

static void echo_request(void *request, void *) {
    cay_reply(request, ((cay_request *)request)->body);
}

static void run_echo(void *) { cay_listen(cay_self(), echo_request, NULL); }

static void run_session(void *) {
    run_echo(NULL);
    EXPECT_OK(cay_set_idle_timeout(CAY_MS(2)));
}

static void on_session_reply(cay_status status, void *reply, void *context) {
    EXPECT_OK(status);
    EXPECT(reply == cay_from_int(7));
    record_callback(context);
}

static void call_session(void *context) {
    EXPECT_OK(cay_call_named("probe session", run_session,
                             &(cay_isolate_options){.lightweight = true}, cay_from_int(7),
                             CAY_FOREVER, on_session_reply, context, NULL));
}

/* The calls arrive at about the time that the session becomes idle. */
void probe_sessions(api_probe *self) {
    for (int i = 0; i < MAX_CALL_COUNT; i++) {
        EXPECT_OK(cay_after(i * CAY_MS(2) + random_size(self->rng, CAY_US(500)), call_session, self,
                            NULL));
        expect_callback(self);
    }
}

static void on_restart(size_t index, cay_port, void *context) {
    api_probe *self = context;
    service_state *state = self->state;
    EXPECT(index == state->next_index++);
    if (index == state->last_index) EXPECT_OK(cay_stop(cay_self(), CAY_FOREVER));
}

static void on_group_done(cay_status status, void *, void *context) {
    EXPECT_OK(status);
    record_callback(context);
}

void probe_group(api_probe *self) {
    service_state *state = self->state = allocate_zeroed(sizeof *state);
    size_t count = 1 + random_below(self->rng, MAX_GROUP_SIZE);
    size_t killed_index = random_below(self->rng, count);
    cay_child_spec children[MAX_GROUP_SIZE];
    for (size_t i = 0; i < count; i++)
        children[i] =
            (cay_child_spec){.entry = run_echo, .isolate.lightweight = random_below(self->rng, 2)};
    cay_group_options options = {.strategy = (cay_restart_strategy)random_below(self->rng, 3),
                                 .backoff = 1,
                                 .stop_grace = CAY_FOREVER,
                                 .restarted = on_restart};
    state->next_index = options.strategy == CAY_ONE_FOR_ALL ? 0 : killed_index;
    state->last_index = options.strategy == CAY_ONE_FOR_ONE ? killed_index : count - 1;
    cay_port inboxes[MAX_GROUP_SIZE];
    EXPECT_OK(cay_supervise_group(children, count, &options, on_group_done, self, inboxes, NULL));
    expect_callback(self);
    EXPECT_OK(cay_kill(inboxes[killed_index]));
}
