/* Builds record layouts, and caches them in an insert-only lock-free hash table. */
#include "extensions/cbor/layout.h"

#include "base/hash.h"
#include "extensions/cbor/codec.h"
#include "extensions/cbor/item.h"

enum { BUCKET_COUNT = 1024 };

static record_layout *buckets[BUCKET_COUNT];

/* Appends `text` to the encoding that begins at `start`. */
static encoded_name store_name(const uint8_t *start, uint8_t **cursor, const char *text) {
    size_t length = strlen(text);
    *cursor = mempcpy(item_store_head(*cursor, ITEM_TEXT, length), text, length);
    return (encoded_name){start, (uint32_t)(*cursor - start), (uint32_t)length, text};
}

static record_layout *create_layout(const cay_type *type) {
    size_t name_bytes = 4 * ITEM_HEAD_MAX_BYTES + strlen(type->name) + LAYOUT_COPY_STEP;
    for (size_t i = 0; i < type->field_count; i++)
        name_bytes += ITEM_HEAD_MAX_BYTES + strlen(type->fields[i].name);
    record_layout *layout =
        calloc(1, sizeof *layout + type->field_count * sizeof *layout->fields + name_bytes);
    if (!layout) return nullptr;
    layout->type = type;

    uint8_t *start = (uint8_t *)&layout->fields[type->field_count];
    uint8_t *cursor = item_store_head(item_store_head(start, ITEM_TAG, TAG_TYPED), ITEM_ARRAY, 2);
    layout->prefix = store_name(start, &cursor, type->name);
    cursor = item_store_head(cursor, ITEM_MAP, type->field_count);
    layout->prefix.size = (uint32_t)(cursor - start);
    for (size_t i = 0; i < type->field_count; i++) {
        const cay_field *field = &type->fields[i];
        start = cursor;
        layout->fields[i] =
            (field_layout){.key = store_name(start, &cursor, field->name),
                           .field = field,
                           .is_typed_reference =
                               field->kind == CAY_KIND_REF && strcmp(field->target, "void") != 0};
    }
    return layout;
}

/* The acquire loads pair with the release of the compare-exchange. */
record_layout *layout_get(const cay_type *type) {
    record_layout **bucket = &buckets[hash_fold((uintptr_t)type, HASH_ODD_A) % BUCKET_COUNT];
    record_layout *first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE), *created = nullptr;
    do {
        for (record_layout *layout = first; layout; layout = layout->next) {
            if (layout->type != type) continue;
            if (created) free(created);
            return layout;
        }
        if (!created && !(created = create_layout(type))) return nullptr;
        created->next = first;
    } while (!__atomic_compare_exchange_n(bucket, &first, created, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return created;
}
