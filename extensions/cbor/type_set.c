/* Validates allowed record types and finds them by name. */
#include "extensions/cbor/type_set.h"

#include "extensions/cbor/codec.h"

static int compare_name(const item_head *name, const record_layout *layout) {
    size_t length = layout->prefix.text_length;
    if (name->argument != length) return name->argument < length ? -1 : 1;
    return memcmp(name->data, layout->prefix.text, length);
}

/* Returns the index of `name`, or the one at which to insert it. */
static size_t search(const vector *set, const item_head *name, bool *is_present) {
    size_t low = 0, high = VECTOR_COUNT(set, record_layout *);
    *is_present = false;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_name(name, VECTOR_ITEMS(set, record_layout *)[middle]);
        *is_present = !order;
        if (!order) return middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

record_layout *type_set_find(const vector *set, const item_head *name) {
    bool is_present;
    size_t index = search(set, name, &is_present);
    return is_present ? VECTOR_ITEMS(set, record_layout *)[index] : nullptr;
}

static cay_status check_decodable(const cay_type *type) {
    if (!type->field_count)
        return cay_proxy_error(CAY_INVALID, "%s is a built-in type, which is always allowed",
                               type->name);
    for (size_t i = 0; i < type->field_count; i++)
        if (type->fields[i].kind == CAY_KIND_RAW)
            return cay_proxy_error(CAY_INVALID, "%s.%s is a raw field, which cannot be decoded",
                                   type->name, type->fields[i].name);
    /* References are checked by type name, so no record may have the name of a built-in type. */
    if (!strncmp(type->name, "cay_", 4) && type != CAY_TYPE(cay_request))
        return cay_proxy_error(CAY_INVALID, "the type name %s has the reserved prefix cay_",
                               type->name);
    return CAY_OK;
}

cay_status type_set_add(vector *set, const cay_type *type) {
    if (!type) return cay_proxy_error(CAY_INVALID, "the type is NULL");
    cay_status status = check_decodable(type);
    if (status) return status;
    item_head name = {ITEM_TEXT, strlen(type->name), {.data = (const uint8_t *)type->name}};
    bool is_present;
    size_t index = search(set, &name, &is_present);
    if (is_present)
        return VECTOR_ITEMS(set, record_layout *)[index]->type == type
                   ? CAY_OK
                   : cay_proxy_error(CAY_EXISTS, "another type named %s is already allowed",
                                     type->name);
    record_layout *layout = layout_get(type);
    if (!layout || !vector_ensure(set, sizeof layout)) return report_no_memory("an allowed type");
    record_layout **slot = VECTOR_ITEMS(set, record_layout *) + index;
    memmove(slot + 1, slot, set->size - index * sizeof layout);
    *slot = layout;
    set->size += sizeof layout;
    return CAY_OK;
}
