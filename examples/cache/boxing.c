/* Converts operations and replies to and from managed objects. */
#include "operations.h"

enum { MIN_SHARED_BYTES = 256 };

/* Returns false if the heap has no space for `text`. */
static bool try_copy(slice text, cay_string **copy) {
    *copy = text.length ? cay_try_string_from(text.bytes, text.length) : NULL;
    return *copy || !text.length;
}

boxed_operation *box_operation(const operation *op) {
    cay_string *key, *value;
    if (!try_copy(op->key, &key) || !try_copy(op->value, &value)) return NULL;
    boxed_operation *box = cay_new(boxed_operation);
    box->opcode = op->opcode;
    box->flags = op->flags;
    box->number = op->number;
    box->last_index = op->last_index;
    cay_set(box, key, key);
    cay_set(box, value, value);
    return box;
}

reply apply_boxed_operation(store *keys, const boxed_operation *box) {
    const cay_string *key = box->key, *value = box->value;
    operation op = {box->opcode,     box->flags,  to_slice(key),
                    to_slice(value), box->number, box->last_index};
    reply result = operation_apply(keys, &op);
    cay_keep(key);
    cay_keep(value);
    return result;
}

void prefetch_operations(const store *keys, const cay_list *operations, size_t index) {
    if (index % PREFETCH_COUNT) return;
    slice next_keys[PREFETCH_COUNT];
    size_t count = 0;
    for (; count < PREFETCH_COUNT && index + count < cay_length(operations); count++)
        next_keys[count] =
            to_slice(((boxed_operation *)cay_list_get(operations, index + count))->key);
    store_prefetch(keys, next_keys, count);
}

boxed_reply *box_reply(reply result, bool will_be_sent) {
    boxed_reply *box = cay_new(boxed_reply);
    cay_bytes *object = cay_as(cay_bytes, result.owner);
    /* A send copies the whole entry, which is wasteful for a small range of it. */
    if (object && result.text.length >= MIN_SHARED_BYTES && cay_length(object) <= UINT32_MAX &&
        (!will_be_sent || result.text.length >= cay_length(object) / 2)) {
        get_entry(object)->is_shared = true;
        box->offset = (uint32_t)(result.text.bytes - get_entry(object)->value);
        box->length = (uint32_t)result.text.length;
        cay_set(box, owner, object);
    } else {
        cay_string *text;
        if (!try_copy(result.text, &text)) {
            result.kind = REPLY_ERROR;
            text = cay_string_new(OUT_OF_MEMORY);
        }
        cay_keep(result.owner);
        cay_set(box, owner, text);
    }
    box->kind = result.kind;
    box->number = result.number;
    return box;
}

reply unbox_reply(const boxed_reply *box) {
    slice text = box->length ? (slice){get_entry(box->owner)->value + box->offset, box->length}
                             : to_slice(box->owner);
    return (reply){box->kind, box->number, text, box->owner};
}
