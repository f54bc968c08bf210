/* The commands about the connection and about the whole server. */
#include "commands.h"

#include <unistd.h>

/* The Redis version whose replies these commands give. Some clients check it. */
#define REDIS_VERSION "7.0.0"

enum { MAX_NAME_BYTES = 1024 };

static void run_echo(const invocation *call) {
    if (call->count > 2)
        add_arity_error(call);
    else if (call->count == 2)
        add_reply(call, (reply){.kind = REPLY_BULK, .text = call->args[1]});
    else
        add_reply(call, reply_text(REPLY_STATUS, "PONG"));
}

/* There are no passwords. As in a Redis without one, the default user accepts any. */
static bool check_user(const invocation *call, slice user) {
    if (user.length == strlen("default") && !memcmp(user.bytes, "default", user.length))
        return true;
    add_error(call, "WRONGPASS invalid username-password pair or user is disabled.");
    return false;
}

static void run_auth(const invocation *call) {
    if (call->count == 2)
        add_error(call,
                  "ERR AUTH <password> called without any password configured for the default "
                  "user. Are you sure your configuration is correct?");
    else if (call->count > 3)
        add_error(call, SYNTAX_ERROR);
    else if (check_user(call, call->args[1]))
        add_reply(call, reply_ok());
}

static bool set_client_name(const invocation *call, slice name) {
    const char *error =
        name.length > MAX_NAME_BYTES ? "ERR a client name may have at most 1024 bytes" : NULL;
    for (size_t i = 0; i < name.length && !error; i++)
        if (name.bytes[i] < '!' || name.bytes[i] > '~')
            error = "ERR Client names cannot contain spaces, newlines or special characters.";
    if (error)
        add_error(call, error);
    else
        cay_set(call->client->connection, name,
                name.length ? cay_string_from(name.bytes, name.length) : NULL);
    return !error;
}

static bool apply_hello_options(const invocation *call) {
    for (size_t i = 2; i < call->count;) {
        const slice *option = &call->args[i];
        if (matches_keyword(*option, SLICE("auth")) && (i += 3) <= call->count) {
            if (!check_user(call, option[1])) return false;
        } else if (matches_keyword(*option, SLICE("setname")) && (i += 2) <= call->count) {
            if (!set_client_name(call, option[1])) return false;
        } else {
            add_error_with(call, "ERR Syntax error in HELLO option '", *option, "'");
            return false;
        }
    }
    return true;
}

static void run_hello(const invocation *call) {
    connection *state = call->client->connection;
    int64_t version = state->is_resp3 ? 3 : 2;
    if (call->count > 1 && !parse_integer(call->args[1], &version)) {
        add_error(call, "ERR Protocol version is not an integer or out of range");
        return;
    }
    if (version != 2 && version != 3) {
        add_error(call, "NOPROTO unsupported protocol version");
        return;
    }
    if (!apply_hello_options(call)) return;
    state->is_resp3 = version == 3;
    const struct {
        const char *name;
        reply value;
    } fields[] = {{"server", reply_text(REPLY_BULK, "cay-cache")},
                  {"version", reply_text(REPLY_BULK, REDIS_VERSION)},
                  {"proto", reply_number(version)},
                  {"id", reply_number(state->id)},
                  {"mode", reply_text(REPLY_BULK, "standalone")},
                  {"role", reply_text(REPLY_BULK, "master")},
                  {"modules", {.kind = REPLY_ARRAY}}};
    constexpr int field_count = sizeof fields / sizeof *fields;
    add_reply(call, (reply){.kind = REPLY_MAP, .number = field_count});
    for (int i = 0; i < field_count; i++) {
        add_reply(call, reply_text(REPLY_BULK, fields[i].name));
        add_reply(call, fields[i].value);
    }
}

static bool is_subcommand(const invocation *call, slice name, size_t count) {
    return call->count == count && matches_keyword(call->args[1], name);
}

static void run_client(const invocation *call) {
    const connection *state = call->client->connection;
    if (is_subcommand(call, SLICE("id"), 2)) {
        add_reply(call, reply_number(state->id));
    } else if (is_subcommand(call, SLICE("getname"), 2)) {
        add_reply(call, reply_string(state->name ? REPLY_BULK : REPLY_NIL, state->name));
    } else if (is_subcommand(call, SLICE("setname"), 3)) {
        if (set_client_name(call, call->args[2])) add_reply(call, reply_ok());
    } else if (is_subcommand(call, SLICE("setinfo"), 4)) {
        add_reply(call, reply_ok()); /* no command reports the library's name and version */
    } else {
        add_error_with(call, "ERR unknown subcommand '", call->args[1],
                       "'. CLIENT takes ID, GETNAME, SETNAME name or SETINFO attribute value.");
    }
}

static void run_select(const invocation *call) {
    int64_t index;
    if (parse_integer_argument(call, 1, &index))
        add_reply(call, index ? reply_error("ERR DB index is out of range") : reply_ok());
}

static void run_reset(const invocation *call) {
    connection *state = call->client->connection;
    discard_transaction(state);
    state->is_resp3 = false;
    cay_set(state, name, NULL);
    add_reply(call, reply_text(REPLY_STATUS, "RESET"));
}

static void run_quit(const invocation *call) {
    add_reply(call, reply_ok());
    call->client->is_closing = true;
}

/* A web page can make a browser send HTTP here, with commands in the body. */
static void reject_http(const invocation *call) {
    add_error(call, "ERR Protocol error: this is not an HTTP server");
    call->client->is_closing = true;
}

static void add_for_each_shard(const invocation *call, reply total) {
    client *c = call->client;
    bool is_outermost = transaction_begin(c);
    for (unsigned i = 0; i < c->home->settings->shard_count; i++)
        pipeline_add_operation(c, ROLE_PART, i, &(operation){.opcode = call->command->opcode});
    pipeline_add_reply(c, ROLE_TOTAL, total);
    transaction_end(c, is_outermost);
}

static void run_dbsize(const invocation *call) { add_for_each_shard(call, reply_number(0)); }

static void run_flush(const invocation *call) {
    if (call->count == 1 || is_subcommand(call, SLICE("sync"), 2) ||
        is_subcommand(call, SLICE("async"), 2))
        add_for_each_shard(call, reply_ok());
    else
        add_error(call, SYNTAX_ERROR);
}

static void run_info(const invocation *call) {
    const shard *home = call->client->home;
    const cay_string *heading = cay_string_format(
        "# Server\r\nserver_name:cay-cache\r\nredis_version:" REDIS_VERSION "\r\nloading:0\r\n"
        "process_id:%d\r\nshards:%u\r\nmaxmemory:%zu\r\nconnection_shard:%u\r\n\r\n# Shards\r\n",
        getpid(), home->settings->shard_count, home->settings->memory_bytes, home->index);
    pipeline_add_reply(call->client, ROLE_PART, reply_string(REPLY_BULK, heading));
    add_for_each_shard(call, reply_text(REPLY_VERBATIM, ""));
}

static void run_debug(const invocation *call) {
    const settings *options = call->client->home->settings;
    int64_t index;
    if (!options->debug_command)
        add_error(call, "ERR DEBUG needs the option --debug-command");
    else if (!is_subcommand(call, SLICE("fail"), 3) || !parse_integer(call->args[2], &index) ||
             index < 0 || index >= options->shard_count)
        add_error(call, "ERR DEBUG takes FAIL and the index of a shard");
    else
        pipeline_add_operation(call->client, ROLE_SINGLE, (unsigned)index,
                               &(operation){.opcode = OP_FAIL});
}

const command connection_commands[] = {
    COMMAND("ping", -1, .run = run_echo),
    COMMAND("echo", 2, .run = run_echo),
    COMMAND("hello", -1, .run = run_hello),
    COMMAND("auth", -2, .run = run_auth),
    COMMAND("client", -2, .run = run_client),
    COMMAND("select", 2, .run = run_select),
    COMMAND("reset", 1, run_reset, .is_immediate = true),
    COMMAND("quit", -1, run_quit, .is_immediate = true),
    COMMAND("dbsize", 1, run_dbsize, .opcode = OP_COUNT_KEYS),
    COMMAND("flushall", -1, run_flush, .opcode = OP_CLEAR),
    COMMAND("flushdb", -1, run_flush, .opcode = OP_CLEAR),
    COMMAND("info", -1, run_info, .opcode = OP_DESCRIBE),
    COMMAND("debug", -1, .run = run_debug),
    COMMAND("post", -1, reject_http, .is_immediate = true),
    COMMAND("host:", -1, reject_http, .is_immediate = true),
    {},
};
