/* Finds and runs a request's command, and implements MULTI, EXEC and DISCARD. */
#include "commands.h"

#include "byte_queue.h"

enum {
    MAX_ECHOED_BYTES = 64,
    BYTES_PER_ARGUMENT = 64 /* what EXEC allocates for an argument, beyond its bytes */
};

/* FNV-1a. It only spreads keys; the maps have a seeded hash of their own. */
unsigned get_shard_index(const client *c, slice key) {
    unsigned shard_count = c->home->settings->shard_count;
    if (shard_count == 1) return 0;
    uint32_t hash = UINT32_C(2166136261);
    for (size_t i = 0; i < key.length; i++)
        hash = (hash ^ (uint8_t)key.bytes[i]) * UINT32_C(16777619);
    return (hash ^ hash >> 16) % shard_count;
}

/* A client's text must not be able to end the reply's line. */
void add_error_with(const invocation *call, const char *prefix, slice text, const char *suffix) {
    char printable[MAX_ECHOED_BYTES + 1] = "";
    for (size_t i = 0; i < text.length && i < MAX_ECHOED_BYTES; i++)
        printable[i] = text.bytes[i] >= ' ' && text.bytes[i] <= '~' ? text.bytes[i] : '?';
    add_reply(call,
              reply_string(REPLY_ERROR, cay_string_format("%s%s%s", prefix, printable, suffix)));
}

void add_arity_error(const invocation *call) {
    add_error_with(call, "ERR wrong number of arguments for '", call->command->name, "' command");
}

bool parse_integer_argument(const invocation *call, size_t index, int64_t *number) {
    if (parse_integer(call->args[index], number)) return true;
    add_error(call, NOT_AN_INTEGER);
    return false;
}

void discard_transaction(connection *state) {
    cay_set(state, multi_queue, byte_queue_consume(state->multi_queue, SIZE_MAX));
    state->in_multi = state->multi_failed = false;
    state->multi_count = state->multi_bytes = 0;
}

static void run_multi(const invocation *call) {
    connection *state = call->client->connection;
    add_reply(call,
              state->in_multi ? reply_error("ERR MULTI calls can not be nested") : reply_ok());
    state->in_multi = true;
}

static void run_discard(const invocation *call) {
    connection *state = call->client->connection;
    add_reply(call, state->in_multi ? reply_ok() : reply_error("ERR DISCARD without MULTI"));
    discard_transaction(state);
}

static void run_exec(const invocation *call) {
    client *c = call->client;
    connection *state = c->connection;
    if (!state->in_multi) {
        add_error(call, "ERR EXEC without MULTI");
    } else if (state->multi_failed) {
        add_error(call, "EXECABORT Transaction discarded because of previous errors.");
    } else {
        state->in_multi = false;
        add_reply(call, (reply){.kind = REPLY_ARRAY, .number = (int64_t)state->multi_count});
        bool is_outermost = transaction_begin(c);
        request *parsed = c->home->parsed;
        slice rest = byte_queue_peek(state->multi_queue);
        while (parse_request(rest, &(parse_progress){}, parsed) == PARSED) {
            slice raw = {rest.bytes, parsed->length};
            rest = (slice){rest.bytes + raw.length, rest.length - raw.length};
            command_run(c, parsed, raw);
        }
        transaction_end(c, is_outermost);
    }
    discard_transaction(state);
}

static void queue_command(const invocation *call, slice raw) {
    connection *state = call->client->connection;
    state->multi_count++;
    state->multi_bytes += raw.length + call->count * BYTES_PER_ARGUMENT;
    cay_resource *queue = state->multi_bytes <= MAX_TRANSACTION_BYTES
                              ? byte_queue_append(state->multi_queue, raw)
                              : NULL;
    if (queue) cay_set(state, multi_queue, queue);
    state->multi_failed |= !queue;
    add_reply(call, queue ? reply_text(REPLY_STATUS, "QUEUED")
                          : reply_error("OOM the transaction is over the limit of 64 MiB"));
}

static const command transaction_commands[] = {
    COMMAND("multi", 1, run_multi, .is_immediate = true),
    COMMAND("exec", 1, run_exec, .is_immediate = true),
    COMMAND("discard", 1, run_discard, .is_immediate = true),
    {},
};

static const command *find_command(slice name) {
    static const command *const tables[] = {key_commands, transaction_commands,
                                            connection_commands};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        for (const command *each = tables[i]; each->run; each++)
            if (matches_keyword(name, each->name)) return each;
    return NULL;
}

void command_run(client *c, const request *parsed, slice raw) {
    invocation call = {c, find_command(parsed->args[0]), parsed->args, parsed->count};
    connection *state = c->connection;
    int arity = call.command ? call.command->arity : 0, count = (int)call.count;
    bool is_valid = arity < 0 ? count >= -arity : count == arity;
    state->multi_failed |= state->in_multi && !is_valid;
    if (!call.command)
        add_error_with(&call, "ERR unknown command '", call.args[0], "'");
    else if (!is_valid)
        add_arity_error(&call);
    else if (state->in_multi && !call.command->is_immediate)
        queue_command(&call, raw);
    else
        call.command->run(&call);
}
