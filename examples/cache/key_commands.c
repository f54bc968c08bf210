/* The string, key and expiry commands: checks their arguments and turns them into operations. */
#include "commands.h"

#include <stdckdint.h>

enum { MAX_VALUE_BYTES = 512 << 20 };

/* The command's operation on args[key_index]. */
static operation make_operation(const invocation *call, size_t key_index) {
    const command *self = call->command;
    return (operation){self->opcode, self->flags, call->args[key_index], .number = self->number};
}

static void add_operation(const invocation *call, step_role role, const operation *op) {
    pipeline_add_operation(call->client, role, get_shard_index(call->client, op->key), op);
}

/* NAME KEY [VALUE] */
static void run_on_key(const invocation *call) {
    operation op = make_operation(call, 1);
    if (call->count > 2) op.value = call->args[2];
    add_operation(call, ROLE_SINGLE, &op);
}

/* Adds the operation for every `stride`-th argument, atomically. A stride of 2 takes values too. */
static void add_operations(const invocation *call, step_role role, size_t stride) {
    bool has_several = call->count > 1 + stride;
    bool is_outermost = has_several && transaction_begin(call->client);
    for (size_t i = 1; i < call->count; i += stride) {
        size_t remaining = call->count - i;
        if (has_several && stride == 1 && i % PREFETCH_COUNT == 1)
            store_prefetch(call->client->home->keys, call->args + i,
                           remaining < PREFETCH_COUNT ? remaining : PREFETCH_COUNT);
        operation op = make_operation(call, i);
        if (stride == 2) op.value = call->args[i + 1];
        add_operation(call, role, &op);
    }
    transaction_end(call->client, is_outermost);
}

static void run_mget(const invocation *call) {
    add_reply(call, (reply){.kind = REPLY_ARRAY, .number = (int64_t)call->count - 1});
    add_operations(call, ROLE_SINGLE, 1);
}

static void run_mset(const invocation *call) {
    if (call->count % 2 == 0) {
        add_arity_error(call);
        return;
    }
    add_operations(call, ROLE_PART, 2);
    pipeline_add_reply(call->client, ROLE_TOTAL, reply_ok());
}

static void run_and_count(const invocation *call) {
    add_operations(call, call->count == 2 ? ROLE_SINGLE : ROLE_PART, 1);
    if (call->count > 2) pipeline_add_reply(call->client, ROLE_TOTAL, reply_number(0));
}

/* The command's `number` is the sign. */
static void run_increment_by(const invocation *call) {
    operation op = make_operation(call, 1);
    int64_t amount;
    if (!parse_integer_argument(call, 2, &amount)) return;
    if (ckd_mul(&op.number, op.number, amount))
        add_error(call, "ERR decrement would overflow");
    else
        add_operation(call, ROLE_SINGLE, &op);
}

static void run_getrange(const invocation *call) {
    operation op = make_operation(call, 1);
    if (parse_integer_argument(call, 2, &op.number) &&
        parse_integer_argument(call, 3, &op.last_index))
        add_operation(call, ROLE_SINGLE, &op);
}

static void run_setrange(const invocation *call) {
    operation op = make_operation(call, 1);
    op.value = call->args[3];
    if (!op.value.length) op.opcode = OP_GET_LENGTH;
    if (!parse_integer_argument(call, 2, &op.number)) return;
    if (op.number < 0)
        add_error(call, "ERR offset is out of range");
    else if (op.value.length && op.number > MAX_VALUE_BYTES - (int64_t)op.value.length)
        add_error(call, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    else
        add_operation(call, ROLE_SINGLE, &op);
}

/* Reads args[index] as a time in the unit that `flags` gives, or adds an error and returns false.
 */
static bool parse_deadline(const invocation *call, size_t index, uint16_t flags, int64_t minimum,
                           int64_t *deadline) {
    int64_t time;
    if (!parse_integer_argument(call, index, &time)) return false;
    if (time >= minimum && !ckd_mul(&time, time, flags & IN_SECONDS ? 1000 : 1) &&
        !ckd_add(deadline, time, flags & IS_ABSOLUTE ? 0 : get_unix_time_ms()) &&
        *deadline < NO_DEADLINE)
        return true;
    add_error_with(call, "ERR invalid expire time in '", call->command->name, "' command");
    return false;
}

typedef struct option {
    slice name;
    uint16_t flags;
    enum { GROUP_CONDITION, GROUP_REPLY, GROUP_DEADLINE, GROUP_COUNT } group;
    bool takes_time;
} option;

#define OPTION COMMAND
#define TIME_OPTIONS                                                                               \
    OPTION("ex", IN_SECONDS, GROUP_DEADLINE, true), OPTION("px", 0, GROUP_DEADLINE, true),         \
        OPTION("exat", IN_SECONDS | IS_ABSOLUTE, GROUP_DEADLINE, true),                            \
        OPTION("pxat", IS_ABSOLUTE, GROUP_DEADLINE, true)

static const option *find_option(const option *options, slice name) {
    while (options->name.length && !matches_keyword(name, options->name)) options++;
    return options->name.length ? options : NULL;
}

/* Applies the options from args[index] on to `op`. Two different ones of a group are an error. */
static bool parse_options(const invocation *call, size_t index, const option *options,
                          operation *op) {
    const option *selected[GROUP_COUNT] = {};
    size_t time_index = 0;
    for (; index < call->count; index++) {
        const option *given = find_option(options, call->args[index]);
        if (!given || (selected[given->group] && selected[given->group] != given) ||
            (given->takes_time && (time_index = ++index) == call->count)) {
            add_error(call, SYNTAX_ERROR);
            return false;
        }
        selected[given->group] = given;
        op->flags |= given->flags;
    }
    return !time_index || parse_deadline(call, time_index, op->flags, 1, &op->number);
}

static void run_set(const invocation *call) {
    static const option options[] = {TIME_OPTIONS,
                                     OPTION("keepttl", KEEPS_DEADLINE, GROUP_DEADLINE, false),
                                     OPTION("nx", IF_ABSENT, GROUP_CONDITION, false),
                                     OPTION("xx", IF_PRESENT, GROUP_CONDITION, false),
                                     OPTION("get", REPLIES_OLD_VALUE, GROUP_REPLY, false),
                                     {}};
    operation op = make_operation(call, 1);
    op.value = call->args[2];
    if (call->count == 3 || parse_options(call, 3, options, &op))
        add_operation(call, ROLE_SINGLE, &op);
}

static void run_getex(const invocation *call) {
    static const option options[] = {TIME_OPTIONS, OPTION("persist", 0, GROUP_DEADLINE, false), {}};
    operation op = make_operation(call, 1);
    if (call->count == 2) op.opcode = OP_GET;
    if (parse_options(call, 2, options, &op)) add_operation(call, ROLE_SINGLE, &op);
}

static void run_setex(const invocation *call) {
    operation op = make_operation(call, 1);
    op.value = call->args[3];
    if (parse_deadline(call, 2, op.flags, 1, &op.number)) add_operation(call, ROLE_SINGLE, &op);
}

static void run_expire(const invocation *call) {
    static const option options[] = {OPTION("nx", .flags = IF_ABSENT),
                                     OPTION("xx", .flags = IF_PRESENT),
                                     OPTION("gt", .flags = IF_LATER),
                                     OPTION("lt", .flags = IF_EARLIER),
                                     {}};
    operation op = make_operation(call, 1);
    for (size_t i = 3; i < call->count; i++) {
        const option *given = find_option(options, call->args[i]);
        if (!given) {
            add_error_with(call, "ERR Unsupported option ", call->args[i], "");
            return;
        }
        op.flags |= given->flags;
    }
    if (op.flags & IF_ABSENT && op.flags & (IF_PRESENT | IF_LATER | IF_EARLIER))
        add_error(call, "ERR NX and XX, GT or LT options at the same time are not compatible");
    else if (op.flags & IF_LATER && op.flags & IF_EARLIER)
        add_error(call, "ERR GT and LT options at the same time are not compatible");
    else if (parse_deadline(call, 2, op.flags, INT64_MIN, &op.number))
        add_operation(call, ROLE_SINGLE, &op);
}

/* GET and SET come first, because the lookup is linear. A deadline of 0 deletes the key. */
const command key_commands[] = {
    COMMAND("get", 2, run_on_key, .opcode = OP_GET),
    COMMAND("set", -3, run_set, OP_SET, .number = NO_DEADLINE),
    COMMAND("mget", -2, run_mget, .opcode = OP_GET),
    COMMAND("mset", -3, run_mset, OP_SET, .number = NO_DEADLINE),
    COMMAND("incr", 2, run_on_key, OP_INCREMENT, .number = 1),
    COMMAND("decr", 2, run_on_key, OP_INCREMENT, .number = -1),
    COMMAND("incrby", 3, run_increment_by, OP_INCREMENT, .number = 1),
    COMMAND("decrby", 3, run_increment_by, OP_INCREMENT, .number = -1),
    COMMAND("incrbyfloat", 3, run_on_key, .opcode = OP_INCREMENT_FLOAT),
    COMMAND("del", -2, run_and_count, OP_EXPIRE, .number = 0),
    COMMAND("unlink", -2, run_and_count, OP_EXPIRE, .number = 0),
    COMMAND("exists", -2, run_and_count, .opcode = OP_EXISTS),
    COMMAND("type", 2, run_on_key, .opcode = OP_GET_TYPE),
    COMMAND("setnx", 3, run_on_key, OP_SET, IF_ABSENT | REPLIES_COUNT, .number = NO_DEADLINE),
    COMMAND("setex", 4, run_setex, OP_SET, .flags = IN_SECONDS),
    COMMAND("psetex", 4, run_setex, .opcode = OP_SET),
    COMMAND("getset", 3, run_on_key, OP_SET, REPLIES_OLD_VALUE, .number = NO_DEADLINE),
    COMMAND("getdel", 2, run_on_key, OP_GET_AND_EXPIRE, .number = 0),
    COMMAND("getex", -2, run_getex, OP_GET_AND_EXPIRE, .number = NO_DEADLINE),
    COMMAND("append", 3, run_on_key, .opcode = OP_APPEND),
    COMMAND("strlen", 2, run_on_key, .opcode = OP_GET_LENGTH),
    COMMAND("getrange", 4, run_getrange, .opcode = OP_GET_RANGE),
    COMMAND("setrange", 4, run_setrange, .opcode = OP_SET_RANGE),
    COMMAND("expire", -3, run_expire, OP_EXPIRE, .flags = IN_SECONDS),
    COMMAND("pexpire", -3, run_expire, .opcode = OP_EXPIRE),
    COMMAND("expireat", -3, run_expire, OP_EXPIRE, .flags = IN_SECONDS | IS_ABSOLUTE),
    COMMAND("pexpireat", -3, run_expire, OP_EXPIRE, .flags = IS_ABSOLUTE),
    COMMAND("persist", 2, run_on_key, OP_EXPIRE, IF_PRESENT, .number = NO_DEADLINE),
    COMMAND("ttl", 2, run_on_key, OP_GET_DEADLINE, .flags = IN_SECONDS),
    COMMAND("pttl", 2, run_on_key, .opcode = OP_GET_DEADLINE),
    COMMAND("expiretime", 2, run_on_key, OP_GET_DEADLINE, .flags = IN_SECONDS | IS_ABSOLUTE),
    COMMAND("pexpiretime", 2, run_on_key, OP_GET_DEADLINE, .flags = IS_ABSOLUTE),
    {},
};
