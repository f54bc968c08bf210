/* Operations: what a command asks of one shard, and their form as objects that can wait or be sent.
 */
#ifndef CACHE_OPERATIONS_H
#define CACHE_OPERATIONS_H

#include "store.h"

/* Each comment says what `number` is. */
typedef enum opcode : uint8_t {
    OP_GET,
    OP_GET_AND_EXPIRE, /* the deadline; one that has passed deletes the key */
    OP_GET_RANGE,      /* the first index, with `last_index` */
    OP_GET_LENGTH,
    OP_GET_TYPE,
    OP_GET_DEADLINE,
    OP_EXISTS,
    OP_SET,       /* the deadline */
    OP_SET_RANGE, /* the offset */
    OP_APPEND,
    OP_INCREMENT, /* the amount */
    OP_INCREMENT_FLOAT,
    OP_EXPIRE, /* the deadline, as for OP_GET_AND_EXPIRE */
    OP_COUNT_KEYS,
    OP_CLEAR,
    OP_DESCRIBE,
    OP_FAIL
} opcode;

/* Flags. For OP_SET the first two are about the key, and for OP_EXPIRE about its deadline. */
enum : uint16_t {
    IF_ABSENT = 1 << 0,
    IF_PRESENT = 1 << 1,
    IF_LATER = 1 << 2,
    IF_EARLIER = 1 << 3,
    KEEPS_DEADLINE = 1 << 4,
    REPLIES_OLD_VALUE = 1 << 5,
    REPLIES_COUNT = 1 << 6,
    IN_SECONDS = 1 << 7, /* a time is not in milliseconds */
    IS_ABSOLUTE = 1 << 8 /* a time is a Unix time, not a duration */
};

typedef struct operation {
    opcode opcode;
    uint16_t flags;
    slice key, value;
    int64_t number, last_index;
} operation;

/* The reply's text is valid until the next operation. */
reply operation_apply(store *, const operation *);

CAY_RECORD(boxed_operation, CAY_REF(cay_string, key), CAY_REF(cay_string, value),
           CAY_FIELD(int64_t, number), CAY_FIELD(int64_t, last_index), CAY_FIELD(uint16_t, flags),
           CAY_FIELD(uint8_t, opcode));

/* `owner` is a string that is the text, or an entry that contains it at `offset`. */
CAY_RECORD(boxed_reply, CAY_REF(void, owner), CAY_FIELD(int64_t, number),
           CAY_FIELD(uint32_t, offset), CAY_FIELD(uint32_t, length), CAY_FIELD(uint8_t, kind));

/* Returns NULL if the heap has no space for the key and value. */
boxed_operation *box_operation(const operation *);
reply apply_boxed_operation(store *, const boxed_operation *);

/* Prefetches the keys of the boxed operations from `operations[index]` on, at every
 * PREFETCH_COUNT-th index. */
void prefetch_operations(const store *, const cay_list *operations, size_t index);

/* A long value is shared with its entry, not copied. If the heap has no space for a copy, the
 * result is an error reply. */
boxed_reply *box_reply(reply, bool will_be_sent);
reply unbox_reply(const boxed_reply *);

#endif
