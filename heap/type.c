/* The process's types. Each descriptor is interned once, and gives the header of its records. */
#include "heap/type.h"

#include "base/hash.h"
#include "heap/fork.h"
#include "heap/gc/barrier.h"
#include <cay/numbers.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TYPES = 65000, BUCKET_COUNT = 1024 };

typedef struct interned_type {
    cay_type type;
    uint64_t header;
    struct interned_type *next;
    cay_field fields[]; /* then the names */
} interned_type;

static const cay_type sequence_types[] = {[CAY_SHAPE_ARRAY_] = {.name = "cay_array"},
                                          [CAY_SHAPE_BYTES_] = {.name = "cay_bytes"},
                                          [CAY_SHAPE_STRING_] = {.name = "cay_string"}};

#define NUMBER_ARRAY_TYPE(type_name, type, kind, position)                                         \
    [TYPE_FIRST_NUMBER_ARRAY + (position)] = {.name = #type_name},

static const cay_type builtin_types[] = {[TYPE_LIST] = {.name = "cay_list"},
                                         [TYPE_MAP] = {.name = "cay_map"},
                                         [TYPE_RESOURCE] = {.name = "cay_resource"},
                                         [TYPE_BUFFER] = {.name = "cay_buffer"},
                                         [TYPE_WEAK] = {.name = "cay_weak"},
                                         [TYPE_WEAK_MAP] = {.name = "cay_weak_map"},
                                         [TYPE_WEAK_ENTRY] = {.name = "cay_weak_map entry"},
                                         [TYPE_LIST_CHUNK] = {.name = "cay_list chunk"},
                                         [TYPE_MAP_TABLE] = {.name = "cay_map table"},
                                         [TYPE_DOUBLE] = {.name = "cay_double"},
                                         [TYPE_BOOL] = {.name = "cay_bool"},
                                         [TYPE_BUILDER] = {.name = "cay_builder"},
                                         CAY_NUMBER_ARRAYS(NUMBER_ARRAY_TYPE)};

/* Written under the lock. A reader has the index from a header, which was published after it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static interned_type *by_index[TYPE_FIRST_RECORD + MAX_TYPES], *by_hash[BUCKET_COUNT];
static unsigned next_index = TYPE_FIRST_RECORD;

const type_tables all_type_tables = {sequence_types, builtin_types, (const void *)by_index};

static const char *get_target_name(const cay_field *field) {
    if (field->kind != CAY_KIND_REF) return NULL;
    if (!field->target) return "void";
    const char *last_word = strrchr(field->target, ' '); /* "struct node" is "node" */
    return last_word ? last_word + 1 : field->target;
}

static bool are_fields_equal(const cay_field *a, const cay_field *b) {
    return !strcmp(a->name, b->name) && a->kind == b->kind && a->size == b->size &&
           a->offset == b->offset &&
           (a->kind != CAY_KIND_REF || !strcmp(a->target, get_target_name(b)));
}

static bool are_types_equal(const cay_type *interned, const cay_type *descriptor) {
    if (strcmp(interned->name, descriptor->name) != 0 || interned->size != descriptor->size ||
        interned->field_count != descriptor->field_count)
        return false;
    for (size_t i = 0; i < interned->field_count; i++)
        if (!are_fields_equal(&interned->fields[i], &descriptor->fields[i])) return false;
    return true;
}

static const char *copy_text(char **end, const char *text) {
    char *copy = *end;
    *end = stpcpy(copy, text) + 1;
    return copy;
}

/* A copy, as the descriptor may be in a library that is later unloaded. */
static interned_type *copy_type(const cay_type *from, unsigned index) {
    size_t text_bytes = strlen(from->name) + 1, references = 0;
    for (const cay_field *field = from->fields; field < from->fields + from->field_count; field++) {
        text_bytes += strlen(field->name) + 1;
        if (field->kind == CAY_KIND_REF) text_bytes += strlen(get_target_name(field)) + 1;
        references += field->kind == CAY_KIND_REF;
    }
    interned_type *interned =
        malloc(sizeof *interned + from->field_count * sizeof(cay_field) + text_bytes);
    if (!interned) return NULL;
    char *text = (char *)&interned->fields[from->field_count];
    interned->type =
        (cay_type){copy_text(&text, from->name), from->size, from->field_count, interned->fields};
    interned->header =
        record_header(type_identity(CAY_SHAPE_RECORD_, index), from->size, references);
    for (size_t i = 0; i < from->field_count; i++) {
        cay_field *field = &interned->fields[i];
        *field = from->fields[i];
        field->name = copy_text(&text, field->name);
        field->target =
            field->kind == CAY_KIND_REF ? copy_text(&text, get_target_name(field)) : NULL;
    }
    return interned;
}

static const interned_type *intern(const cay_type *descriptor) {
    uint64_t hash = hash_bytes(descriptor->name, strlen(descriptor->name), 0);
    for (size_t i = 0; i < descriptor->field_count; i++)
        hash = hash_bytes(descriptor->fields[i].name, strlen(descriptor->fields[i].name), hash);
    pthread_mutex_lock(&lock);
    interned_type **bucket = &by_hash[hash % BUCKET_COUNT], *found = *bucket;
    while (found && !are_types_equal(&found->type, descriptor)) found = found->next;
    bool is_full = next_index == TYPE_FIRST_RECORD + MAX_TYPES;
    if (!found && !is_full && (found = copy_type(descriptor, next_index))) {
        found->next = *bucket;
        *bucket = by_index[next_index++] = found;
    }
    pthread_mutex_unlock(&lock);
    if (!found)
        error_set(CAY_NO_MEMORY, "cannot register the type %s: %s", descriptor->name,
                  is_full ? "the process has 65,000 types" : "the system refused memory");
    return found;
}

uint64_t cay_intern_(const cay_type *descriptor, uint64_t *header) {
    const interned_type *interned = intern(descriptor);
    if (!interned) heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    store_release(header, interned->header); /* pairs with the acquire in CAY_RECORD */
    return interned->header;
}

const cay_type *cay_type_of_header_(uint64_t header) {
    unsigned index = header_type(header);
    if (!index) return &sequence_types[header_shape(header)];
    return index < TYPE_FIRST_RECORD ? &builtin_types[index] : &by_index[index]->type;
}

const cay_type *cay_type_of(const void *value) {
    if (is_object(value)) return cay_type_of_header_(cay_header_(value));
    if (cay_is_bool(value)) return &builtin_types[TYPE_BOOL];
    return cay_is_double(value) ? &builtin_types[TYPE_DOUBLE] : NULL;
}

const char *type_name_of(const void *value) {
    const cay_type *type = cay_type_of(value);
    return type ? type->name : value ? "an integer" : "NULL";
}

const cay_field *type_reference_field(const void *object, size_t index) {
    const cay_type *type = cay_type_of(object);
    for (size_t i = 0; i < type->field_count; i++)
        if (type->fields[i].offset == index * WORD_BYTES) return &type->fields[i];
    return NULL;
}

/* Types interned at run time. */

static bool resolve_size(cay_field *field) {
    if (field->kind == CAY_KIND_RAW) return field->size && field->size <= CAY_RECORD_MAX_BYTES;
    if (!field->size) field->size = field->kind == CAY_KIND_BOOL ? sizeof(bool) : WORD_BYTES;
    size_t size = field->size;
    switch (field->kind) {
    case CAY_KIND_BOOL: return size == sizeof(bool);
    case CAY_KIND_INT:
    case CAY_KIND_UINT: return size <= WORD_BYTES && !(size & (size - 1));
    case CAY_KIND_FLOAT: return size == sizeof(float) || size == sizeof(double);
    case CAY_KIND_REF:
    case CAY_KIND_PORT: return size == WORD_BYTES;
    default: return false;
    }
}

static cay_status assign_offsets(cay_type *type, cay_field *fields) {
    size_t references = 0, alignment = 1;
    for (size_t i = 0; i < type->field_count; i++) {
        if (!fields[i].name || !resolve_size(&fields[i]))
            return error_set(CAY_INVALID,
                             "field %zu of %s needs a name, and a size that its kind has", i,
                             type->name);
        for (size_t j = 0; j < i; j++)
            if (!strcmp(fields[j].name, fields[i].name))
                return error_set(CAY_INVALID, "%s has two fields named %s", type->name,
                                 fields[i].name);
        if (fields[i].kind == CAY_KIND_REF) fields[i].offset = WORD_BYTES * references++;
    }
    size_t end = WORD_BYTES * references;
    for (cay_field *field = fields; field < fields + type->field_count; field++) {
        size_t field_alignment = field->kind == CAY_KIND_RAW ? WORD_BYTES : field->size;
        alignment = max_u64(alignment, field_alignment);
        if (field->kind == CAY_KIND_REF) continue;
        field->offset = (end + field_alignment - 1) & ~(field_alignment - 1);
        end = field->offset + field->size;
    }
    type->size = (end + alignment - 1) & ~(alignment - 1);
    if (type->size <= CAY_RECORD_MAX_BYTES) return CAY_OK;
    return error_set(CAY_INVALID, "%s is larger than CAY_RECORD_MAX_BYTES", type->name);
}

cay_status cay_type_new(const char *name, const cay_field *fields, size_t field_count,
                        const cay_type **type) {
    if (!name || !fields || !field_count || field_count > CAY_RECORD_MAX_BYTES)
        return error_set(CAY_INVALID, "a type needs a name and 1 to %d fields",
                         CAY_RECORD_MAX_BYTES);
    cay_field *placed_fields = malloc(field_count * sizeof *fields);
    if (!placed_fields)
        return error_set(CAY_NO_MEMORY, "the system refused memory for the type %s", name);
    memcpy(placed_fields, fields, field_count * sizeof *fields);
    cay_type descriptor = {name, 0, field_count, placed_fields};
    cay_status status = assign_offsets(&descriptor, placed_fields);
    const interned_type *interned = status ? NULL : intern(&descriptor);
    free(placed_fields);
    if (!interned) return status ? status : CAY_NO_MEMORY;
    *type = &interned->type;
    return CAY_OK;
}

static void *allocate_record(const cay_type *type, bool may_fail) {
    if (!type->field_count) error_abort("cay_new_of: %s is not a record type", type->name);
    return cay_allocate_zeroed_(((const interned_type *)type)->header, type->size, may_fail);
}

void *cay_new_of(const cay_type *type) { return allocate_record(type, false); }

void *cay_try_new_of(const cay_type *type) { return allocate_record(type, true); }

static void **get_reference_slot(const void *record, const cay_field *field) {
    const cay_type *type = cay_type_of(record);
    if (!type || (uintptr_t)field - (uintptr_t)type->fields >= type->field_count * sizeof *field ||
        field->kind != CAY_KIND_REF)
        error_abort("%s is not a reference field of %s", field->name, type_name_of(record));
    return &object_slots(record)[field->offset / WORD_BYTES];
}

void *cay_get_field(const void *record, const cay_field *field) {
    return *get_reference_slot(record, field);
}

void cay_set_field(void *record, const cay_field *field, void *value) {
    store_reference(get_reference_slot(record, field), value);
}

void cay_bad_value_(const char *call, const char *expected, const void *value) {
    heap_raise(CAY_INVALID, "%s needs %s, and was given %s", call, expected, type_name_of(value));
}

void type_reject_frozen(const void *object, const char *call) {
    heap_raise(CAY_FROZEN, "%s: the %s is frozen; cay_clone gives a mutable copy", call,
               type_name_of(object));
}

void type_reject(const void *value, uint64_t expected_header, const char *call) {
    heap_raise(CAY_INVALID, "%s needs a %s, and was given %s", call,
               cay_type_of_header_(expected_header)->name, type_name_of(value));
}

void types_handle_fork(fork_phase phase) { fork_hold_mutex(&lock, phase); }
