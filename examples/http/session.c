/* A session: an isolate that keeps a running total, and ends when it has been idle. */
#include "http.h"

#include <stdckdint.h>

CAY_RECORD(session, CAY_FIELD(json_int_t, total), CAY_FIELD(json_int_t, update_count));

static bool add_to_total(session *self, const cay_string *body) {
    json_t *json = body ? json_loadb(cay_chars(body), cay_length(body), 0, nullptr) : nullptr;
    json_int_t amount, total;
    bool is_valid =
        !json_unpack(json, "{sI}", "add", &amount) && !ckd_add(&total, self->total, amount);
    json_decref(json);
    if (is_valid) *self = (session){total, self->update_count + 1};
    return is_valid;
}

static void handle_command(const cay_request *request, const command *message) {
    session *self = cay_state();
    if (message->method == HTTP_POST && !add_to_total(self, message->body))
        cay_reply_error(request, CAY_INVALID, "expected {\"add\": N}, with a total within 64 bits");
    else
        cay_reply(request, encode_json(json_pack("{sIsI}", "total", self->total, "updates",
                                                 self->update_count)));
}

static void on_session_exit(void *) { metrics.sessions--; }

void run_session(void *) {
    require_ok(cay_at_exit(on_session_exit, nullptr));
    metrics.sessions++;
    cay_set_state(cay_new(session));
    require_ok(cay_set_idle_timeout(settings.session_timeout));
    require_ok(cay_listen(cay_self(), serve_command, handle_command));
}
