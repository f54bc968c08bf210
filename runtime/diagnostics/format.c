/* Formats any value as text, depth first and without recursion. Nothing allocates in the heap until
 * the text is complete, so no object moves. */
#include "base/arithmetic.h"
#include "base/pointer_index.h"
#include "base/utf8.h"
#include "base/vector.h"
#include "heap/current.h"
#include "heap/objects/contents.h"
#include <cay/data.h>
#include <cay/numbers.h>
#include <cay/resource.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { DEFAULT_MAX_LENGTH = 4096 };

/* A container whose contents are being written. A map's items are its keys and values in turn. */
typedef struct frame {
    size_t next_index, item_count;
    size_t entries_offset; /* of a map's, in formatter.entries */
} frame;

typedef struct sorted_entry {
    void *key, *value;
} sorted_entry;

typedef struct formatter {
    vector text;
    size_t max_length;
    pointer_index containers; /* the open ones, outermost first */
    vector frames;            /* one for each of those */
    vector entries;
} formatter;

static bool has_failed(const formatter *self) {
    return self->text.failed || self->containers.failed || self->frames.failed ||
           self->entries.failed;
}

static bool is_full(const formatter *self) {
    return self->text.size > self->max_length || has_failed(self);
}

static void put_text(formatter *self, const char *text) {
    vector_append(&self->text, text, strlen(text));
}

static CAY_PRINTF(2, 3) void put_format(formatter *self, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_text(self, text);
}

/* The fewest digits that read back as the same number, with a point whatever the locale. */
static void put_float(formatter *self, double number, bool is_single) {
    char text[40];
    for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_single ? strtof(text, nullptr) : strtod(text, nullptr)) == number) break;
    }
    if (!isfinite(number)) {
        put_text(self, isnan(number) ? "nan" : text);
        return;
    }
    size_t integer_length = strspn(text, "-0123456789");
    const char *rest = text + integer_length + strcspn(text + integer_length, "0123456789e");
    vector_append(&self->text, text, integer_length);
    if (*rest != 'e') put_text(self, ".");
    put_text(self, *rest ? rest : "0");
}

static void put_number(formatter *self, cay_element_type type, const void *address) {
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } number = {.u64 = 0};
    memcpy(&number, address, type.size);
    uint64_t bits = type.size == 1   ? number.u8
                    : type.size == 2 ? number.u16
                    : type.size == 4 ? number.u32
                                     : number.u64;
    size_t unused_bits = 64 - 8 * type.size;
    if (type.kind == CAY_KIND_FLOAT)
        put_float(self, type.size == 4 ? number.f32 : number.f64, type.size == 4);
    else if (type.kind == CAY_KIND_INT)
        put_format(self, "%" PRId64, (int64_t)(bits << unused_bits) >> unused_bits);
    else
        put_format(self, "%" PRIu64, bits);
}

/* Control characters, and those that break a line or reorder the text around them. */
static bool needs_escape(uint32_t code_point) {
    return code_point < ' ' || (code_point >= 0x7F && code_point < 0xA0) ||
           (code_point >= 0x2028 && code_point <= 0x202E) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static void put_escaped(formatter *self, cay_span span) {
    static const char special[] = "\"\\\n\r\t", names[] = "\"\\nrt";
    const uint8_t *next = (const uint8_t *)span.bytes, *end = next + span.length;
    while (next < end && !is_full(self)) {
        const uint8_t *start = next;
        uint32_t code_point = utf8_decode(&next, end);
        const char *named = memchr(special, *start, sizeof special - 1);
        if (named)
            put_format(self, "\\%c", names[named - special]);
        else if (code_point == UTF8_INVALID || (needs_escape(code_point) && code_point < 0x80))
            while (start < next) put_format(self, "\\x%02x", *start++);
        else if (needs_escape(code_point))
            put_format(self, "\\u%04" PRIx32, code_point);
        else
            vector_append(&self->text, start, (size_t)(next - start));
    }
}

static void put_type_name(formatter *self, const void *value, const char *suffix) {
    const char *name = cay_type_of(value)->name;
    put_escaped(self, (cay_span){name, strlen(name)});
    put_text(self, suffix);
}

static void put_quoted(formatter *self, const void *object) {
    put_text(self, "\"");
    put_escaped(self, object_get_contents(object));
    put_text(self, "\"");
}

static void put_hex(formatter *self, cay_span span) {
    put_text(self, "<");
    for (size_t i = 0; i < span.length && !is_full(self); i++)
        put_format(self, "%02x", (uint8_t)span.bytes[i]);
    put_text(self, ">");
}

static void put_number_array(formatter *self, const void *array) {
    cay_element_type type = cay_element_type_of(array);
    cay_span contents = object_get_contents(array);
    put_type_name(self, array, "[");
    for (size_t offset = 0; offset < contents.length && !is_full(self); offset += type.size) {
        if (offset) put_text(self, ", ");
        put_number(self, type, contents.bytes + offset);
    }
    put_text(self, "]");
}

/* By kind, then by value. A NaN is last among doubles. */
static int compare_entries(const void *a_entry, const void *b_entry) {
    const void *a = ((const sorted_entry *)a_entry)->key, *b = ((const sorted_entry *)b_entry)->key;
    cay_value_kind kind = cay_kind_of(a);
    if (kind != cay_kind_of(b)) return (int)kind - (int)cay_kind_of(b);
    if (kind == CAY_VALUE_STRING) return cay_string_compare(a, b);
    if (kind != CAY_VALUE_DOUBLE) return ((intptr_t)a > (intptr_t)b) - ((intptr_t)a < (intptr_t)b);
    double x = cay_to_double(a), y = cay_to_double(b);
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

/* Collects no more entries than the remaining text could show, and returns their number. */
static size_t collect_entries(formatter *self, const cay_map *map) {
    size_t offset = self->entries.size, count = 0;
    sorted_entry entry;
    for (uint64_t position = 0; count <= saturating_sub(self->max_length, self->text.size) &&
                                cay_map_next(map, &position, &entry.key, &entry.value) &&
                                vector_append(&self->entries, &entry, sizeof entry);)
        count++;
    if (count) qsort(self->entries.data + offset, count, sizeof entry, compare_entries);
    return count;
}

static void open_container(formatter *self, const void *object, cay_value_kind kind) {
    size_t depth = self->containers.count;
    if (pointer_index_add(&self->containers, object) != depth) {
        put_text(self, "<cycle>");
        return;
    }
    frame opened = {.entries_offset = self->entries.size};
    if (kind == CAY_VALUE_RECORD) {
        put_type_name(self, object, "{");
        opened.item_count = cay_type_of(object)->field_count;
    } else if (kind == CAY_VALUE_MAP) {
        put_text(self, "{");
        opened.item_count = 2 * collect_entries(self, object);
    } else {
        put_text(self, kind == CAY_VALUE_LIST ? "cay_list[" : "[");
        opened.item_count = cay_length(object);
    }
    vector_append(&self->frames, &opened, sizeof opened);
}

static void put_value(formatter *self, const void *value) {
    cay_value_kind kind = cay_kind_of(value);
    if ((kind == CAY_VALUE_BUFFER || kind == CAY_VALUE_RESOURCE) && cay_is_disposed(value)) {
        put_type_name(self, value, "<disposed>");
        return;
    }
    switch (kind) {
    case CAY_VALUE_NULL: put_text(self, "null"); break;
    case CAY_VALUE_BOOL: put_text(self, cay_to_bool(value) ? "true" : "false"); break;
    case CAY_VALUE_INT: put_format(self, "%" PRId64, cay_to_int(value)); break;
    case CAY_VALUE_DOUBLE: put_float(self, cay_to_double(value), false); break;
    case CAY_VALUE_BUILDER: put_type_name(self, value, ""); [[fallthrough]];
    case CAY_VALUE_STRING: put_quoted(self, value); break;
    case CAY_VALUE_BYTES:
    case CAY_VALUE_BUFFER:
        put_type_name(self, value, "");
        put_hex(self, object_get_contents(value));
        break;
    case CAY_VALUE_NUMBER_ARRAY: put_number_array(self, value); break;
    case CAY_VALUE_RESOURCE: put_format(self, "cay_resource<%p>", cay_native(value)); break;
    case CAY_VALUE_WEAK: put_text(self, "cay_weak<>"); break;
    case CAY_VALUE_WEAK_MAP:
        put_format(self, "cay_weak_map<%zu entries>", cay_length(value));
        break;
    default: open_container(self, value, kind); break;
    }
}

static void put_field(formatter *self, const void *record, const cay_field *field) {
    const char *address = (const char *)record + field->offset;
    put_escaped(self, (cay_span){field->name, strlen(field->name)});
    put_text(self, ": ");
    switch (field->kind) {
    case CAY_KIND_REF: put_value(self, cay_get_field(record, field)); break;
    case CAY_KIND_BOOL: put_text(self, *address ? "true" : "false"); break;
    case CAY_KIND_RAW: put_hex(self, (cay_span){address, field->size}); break;
    case CAY_KIND_PORT:
        put_text(self, "cay_port<");
        put_number(self, (cay_element_type){CAY_KIND_UINT, field->size}, address);
        put_text(self, ">");
        break;
    default: put_number(self, (cay_element_type){field->kind, field->size}, address); break;
    }
}

static void *get_map_item(const formatter *self, const frame *map_frame, size_t index) {
    void *item;
    memcpy(&item, self->entries.data + map_frame->entries_offset + index * sizeof item,
           sizeof item);
    return item;
}

/* Writes the next item of the innermost container, or closes it. */
static void put_next_item(formatter *self) {
    uint32_t depth = (uint32_t)self->containers.count - 1;
    const void *object = self->containers.items[depth];
    cay_value_kind kind = cay_kind_of(object);
    frame *top = &VECTOR_ITEMS(&self->frames, frame)[depth];
    size_t index = top->next_index++;
    if (index == top->item_count) {
        put_text(self, kind == CAY_VALUE_RECORD || kind == CAY_VALUE_MAP ? "}" : "]");
        self->entries.size = top->entries_offset;
        self->frames.size -= sizeof *top;
        pointer_index_remove(&self->containers, depth);
        return;
    }
    if (index) put_text(self, kind == CAY_VALUE_MAP && index % 2 ? ": " : ", ");
    if (kind == CAY_VALUE_RECORD)
        put_field(self, object, &cay_type_of(object)->fields[index]);
    else if (kind == CAY_VALUE_MAP)
        put_value(self, get_map_item(self, top, index));
    else
        put_value(self, kind == CAY_VALUE_LIST ? cay_list_get(object, index)
                                               : cay_array_get(object, index));
}

static void truncate_text(formatter *self) {
    size_t dot_count = min_u64(self->max_length, 3);
    self->text.size = utf8_truncate(self->text.data, self->text.size, self->max_length - dot_count);
    vector_append(&self->text, "...", dot_count);
}

/* The allocation may unwind, so a buffer owns the `malloc` memory meanwhile. */
static cay_string *move_to_string(const vector *text) {
    if (text->data == text->inline_data) return cay_string_from(text->data, text->size);
    cay_buffer *buffer = cay_buffer_wrap(text->data, text->size, free, text->data);
    cay_string *string = cay_string_from(text->data, text->size);
    cay_dispose(buffer);
    return string;
}

/* The text of a graph with sharing can be exponential in its size, so the heap's limit bounds it.
 */
cay_string *cay_format_value(const void *value, size_t max_length) {
    char inline_text[256];
    const void *inline_containers[POINTER_INDEX_LINEAR_MAX];
    frame inline_frames[POINTER_INDEX_LINEAR_MAX];
    sorted_entry inline_entries[16];
    formatter self = {.text = VECTOR_IN(inline_text),
                      .max_length = min_u64(max_length ? max_length : DEFAULT_MAX_LENGTH,
                                            heap_get_limit(heap_current())),
                      .containers = POINTER_INDEX_IN(inline_containers),
                      .frames = VECTOR_IN(inline_frames),
                      .entries = VECTOR_IN(inline_entries)};
    put_value(&self, value);
    while (self.containers.count && !is_full(&self)) put_next_item(&self);
    if (self.text.size > self.max_length) truncate_text(&self);
    bool is_complete = !has_failed(&self);
    pointer_index_free(&self.containers);
    vector_free(&self.frames);
    vector_free(&self.entries);
    if (is_complete) return move_to_string(&self.text);
    vector_free(&self.text);
    heap_raise(CAY_NO_MEMORY, "cay_format_value: the system refused memory for the text");
}
