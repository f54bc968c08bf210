/* Applies one operation to a shard's store, with the results that Redis gives. */
#include "operations.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_FLOAT_CHARS = 5120 }; /* the largest long double, in fixed notation */

static const reply nil_reply = {.kind = REPLY_NIL};

static int64_t get_deadline(const cay_bytes *object) {
    return object ? (int64_t)get_entry(object)->deadline : NO_DEADLINE;
}

static size_t get_length(const cay_bytes *object) { return object ? get_value(object).length : 0; }

static reply reply_value(const cay_bytes *object) {
    if (!object) return nil_reply;
    return (reply){.kind = REPLY_BULK, .text = get_value(object), .owner = object};
}

static reply read_value(store *keys, cay_bytes *object) {
    ++*(object ? &keys->hits : &keys->misses);
    if (object && !get_entry(object)->is_referenced) get_entry(object)->is_referenced = true;
    return reply_value(object);
}

static reply read_range(store *keys, cay_bytes *object, int64_t first, int64_t last) {
    reply result = read_value(keys, object);
    int64_t length = (int64_t)result.text.length;
    bool is_reversed = first < 0 && last < 0 && first > last;
    if (first < 0) first = first < -length ? 0 : first + length;
    if (last < 0) last = last < -length ? 0 : last + length;
    if (last >= length) last = length - 1;
    if (is_reversed || first > last) return reply_text(REPLY_BULK, "");
    result.text = (slice){result.text.bytes + first, (size_t)(last - first + 1)};
    return result;
}

static void update_deadline(store *keys, slice key, cay_bytes *object, int64_t deadline) {
    if (deadline == NO_DEADLINE)
        get_entry(object)->deadline = NO_DEADLINE;
    else if (deadline <= get_unix_time_ms())
        store_remove(keys, key);
    else
        store_set_deadline(keys, object, deadline);
}

/* Returns the new entry, or NULL if the value does not fit. */
static cay_bytes *write_value(store *keys, slice key, cay_bytes *old, slice value,
                              int64_t deadline) {
    cay_bytes *object = store_allocate(keys, key, old, value.length, false);
    if (!object) return NULL;
    memcpy(get_entry(object)->value, value.bytes, value.length);
    update_deadline(keys, key, object, deadline);
    return object;
}

static reply set_value(store *keys, const operation *op, cay_bytes *old) {
    bool is_applied = !(op->flags & (old ? IF_ABSENT : IF_PRESENT));
    if (old && op->flags & REPLIES_OLD_VALUE) get_entry(old)->is_shared = true;
    int64_t deadline = op->flags & KEEPS_DEADLINE ? get_deadline(old) : op->number;
    if (is_applied && !write_value(keys, op->key, old, op->value, deadline))
        return reply_error(OUT_OF_MEMORY);
    if (op->flags & REPLIES_OLD_VALUE) return reply_value(old);
    if (op->flags & REPLIES_COUNT) return reply_number(is_applied);
    return is_applied ? reply_ok() : nil_reply;
}

/* The bytes between the old value's end and `offset` are zero, as all unused bytes of an entry. */
static reply write_range(store *keys, const operation *op, cay_bytes *old, size_t offset) {
    size_t end = offset + op->value.length, length = end > get_length(old) ? end : get_length(old);
    cay_bytes *object = store_allocate(keys, op->key, old, length, true);
    if (!object) return reply_error(OUT_OF_MEMORY);
    memcpy(get_entry(object)->value + offset, op->value.bytes, op->value.length);
    return reply_number((int64_t)length);
}

static reply increment_integer(store *keys, const operation *op, cay_bytes *old) {
    int64_t number = 0;
    if (old && !parse_integer(get_value(old), &number)) return reply_error(NOT_AN_INTEGER);
    if (ckd_add(&number, number, op->number))
        return reply_error("ERR increment or decrement would overflow");
    char digits[24];
    slice text = {digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, number)};
    if (!write_value(keys, op->key, old, text, get_deadline(old)))
        return reply_error(OUT_OF_MEMORY);
    return reply_number(number);
}

static bool parse_float(slice text, long double *number) {
    char copy[MAX_FLOAT_CHARS], *end;
    if (!text.length || text.length >= sizeof copy || isspace((uint8_t)*text.bytes)) return false;
    *(char *)mempcpy(copy, text.bytes, text.length) = '\0';
    errno = 0;
    *number = strtold(copy, &end);
    bool is_out_of_range = errno == ERANGE && (isinf(*number) || *number == 0);
    return end == copy + text.length && !isnan(*number) && !is_out_of_range;
}

static reply increment_float(store *keys, const operation *op, cay_bytes *old) {
    long double number = 0, amount;
    if ((old && !parse_float(get_value(old), &number)) || !parse_float(op->value, &amount))
        return reply_error("ERR value is not a valid float");
    number += amount;
    if (!isfinite(number)) return reply_error("ERR increment would produce NaN or Infinity");
    char digits[MAX_FLOAT_CHARS];
    slice text = {digits, (size_t)snprintf(digits, sizeof digits, "%.17Lf", number)};
    while (digits[text.length - 1] == '0') text.length--;
    text.length -= digits[text.length - 1] == '.';
    if (matches_keyword(text, SLICE("-0"))) text = SLICE("0");
    cay_bytes *object = write_value(keys, op->key, old, text, get_deadline(old));
    return object ? reply_value(object) : reply_error(OUT_OF_MEMORY);
}

static reply expire_key(store *keys, const operation *op, cay_bytes *object) {
    int64_t current = get_deadline(object);
    if (!object || op->flags & (current == NO_DEADLINE ? IF_PRESENT : IF_ABSENT) ||
        (op->flags & IF_LATER && op->number <= current) ||
        (op->flags & IF_EARLIER && op->number >= current))
        return reply_number(0);
    update_deadline(keys, op->key, object, op->number);
    return reply_number(1);
}

static reply read_deadline(const cay_bytes *object, uint16_t flags) {
    int64_t time = get_deadline(object);
    if (time == NO_DEADLINE) return reply_number(object ? -1 : -2);
    if (!(flags & IS_ABSOLUTE)) time -= get_unix_time_ms();
    if (time < 0) time = 0;
    return reply_number(flags & IN_SECONDS ? (time + 500) / 1000 : time);
}

static reply describe_store(const store *keys) {
    cay_heap_stats heap = cay_stats();
    const cay_string *line =
        cay_string_format("%s:keys=%zu,used_memory=%zu,maxmemory=%zu,hits=%" PRIu64
                          ",misses=%" PRIu64 ",expired=%" PRIu64 ",evicted=%" PRIu64
                          ",pauses=%" PRIu64 ",longest_pause_us=%" PRIu64 "\r\n",
                          cay_isolate_name(), cay_length(keys->entries), heap.used_bytes,
                          keys->soft_limit, keys->hits, keys->misses, keys->expired, keys->evicted,
                          heap.pauses, heap.pause_longest / CAY_US(1));
    reply result = reply_string(REPLY_BULK, line);
    result.number = (int64_t)cay_length(keys->entries);
    return result;
}

static void fail_shard(void *unused) { cay_fail("a client sent DEBUG FAIL"); }

reply operation_apply(store *keys, const operation *op) {
    cay_bytes *object = op->opcode < OP_COUNT_KEYS ? store_find(keys, op->key) : NULL;
    switch (op->opcode) {
    case OP_GET_AND_EXPIRE:
        if (object) update_deadline(keys, op->key, object, op->number);
        [[fallthrough]];
    case OP_GET: return read_value(keys, object);
    case OP_GET_RANGE: return read_range(keys, object, op->number, op->last_index);
    case OP_GET_LENGTH: return reply_number((int64_t)get_length(object));
    case OP_GET_TYPE: return reply_text(REPLY_STATUS, object ? "string" : "none");
    case OP_GET_DEADLINE: return read_deadline(object, op->flags);
    case OP_EXISTS: return reply_number(object != NULL);
    case OP_SET: return set_value(keys, op, object);
    case OP_SET_RANGE: return write_range(keys, op, object, (size_t)op->number);
    case OP_APPEND: return write_range(keys, op, object, get_length(object));
    case OP_INCREMENT: return increment_integer(keys, op, object);
    case OP_INCREMENT_FLOAT: return increment_float(keys, op, object);
    case OP_EXPIRE: return expire_key(keys, op, object);
    case OP_COUNT_KEYS: return reply_number((int64_t)cay_length(keys->entries));
    case OP_DESCRIBE: return describe_store(keys);
    case OP_CLEAR: store_clear(keys); return reply_ok();
    case OP_FAIL:
        return cay_after(0, fail_shard, NULL, NULL) ? reply_error(OUT_OF_MEMORY) : reply_ok();
    }
    cay_fail("operation_apply: invalid opcode %d", op->opcode);
}
