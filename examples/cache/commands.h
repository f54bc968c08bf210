/* Commands: the table's entry type, and what the files that implement commands share. */
#ifndef CACHE_COMMANDS_H
#define CACHE_COMMANDS_H

#include "shard.h"

#define SYNTAX_ERROR "ERR syntax error"

typedef struct command command;

/* A call of a command. args[0] is its name. */
typedef struct invocation {
    client *client;
    const command *command;
    const slice *args;
    size_t count;
} invocation;

/* Adds exactly one reply to the client's pipeline. */
typedef void command_function(const invocation *);

struct command {
    slice name;
    int arity; /* as in Redis: the argument count with the name, or minus the minimum */
    command_function *run;
    opcode opcode; /* the operation's initial fields */
    uint16_t flags;
    int64_t number;
    bool is_immediate; /* MULTI does not queue it */
};

#define COMMAND(literal, ...) {{literal, sizeof(literal) - 1}, __VA_ARGS__}

/* Each ends with an empty entry. */
extern const command key_commands[], connection_commands[];

/* Runs or queues the request, whose bytes are `raw`. It may overwrite the shard's `parsed`. */
void command_run(client *, const request *parsed, slice raw);

/* Leaves MULTI, dropping the queued commands. */
void discard_transaction(connection *);

unsigned get_shard_index(const client *, slice key);

static inline void add_reply(const invocation *call, reply result) {
    pipeline_add_reply(call->client, ROLE_SINGLE, result);
}

static inline void add_error(const invocation *call, const char *text) {
    add_reply(call, reply_error(text));
}

/* Adds an error that contains `text`, truncated and made printable. */
void add_error_with(const invocation *, const char *prefix, slice text, const char *suffix);
void add_arity_error(const invocation *);

/* Adds an error and returns false unless args[index] is an integer. */
bool parse_integer_argument(const invocation *, size_t index, int64_t *number);

#endif
