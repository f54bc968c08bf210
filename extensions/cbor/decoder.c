/* Builds objects from CBOR, with an explicit stack.
 *
 * An object is allocated and stored in its container before its children are read. So a cycle needs
 * no patching, and each reference is checked against its field once, as it is stored.
 *
 * An unknown field is skipped without being built, since it may hold types that are not allowed.
 * A known field may still refer (tag 29) to a mark (tag 28) inside it: the decoder then jumps to
 * the mark, builds it and returns. The first unknown field or indefinite length makes the scanner
 * index the whole input. Each mark is built at most once, so decoding is linear. */
#include "extensions/cbor/decoder.h"

#include "base/arithmetic.h"
#include "extensions/cbor/scalar.h"
#include "extensions/cbor/scanner.h"
#include "extensions/cbor/type_set.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Charged for each object and map entry, in addition to their contents. */
enum { OBJECT_BYTES = 16, MAP_ENTRY_BYTES = 32 };

enum { INLINE_FRAME_COUNT = 16, NAME_BYTES = 64, PROBLEM_BYTES = 160 };

typedef enum frame_kind { AT_ROOT, IN_RECORD, IN_ARRAY, IN_LIST, IN_MAP } frame_kind;

/* A container whose children are being read. A map counts keys and values separately. */
typedef struct frame {
    void *container, *key;
    frame_kind kind;
    size_t next_index, child_count;
    record_layout *layout;
    const uint8_t *resume; /* where reading continues after the last child; nullptr if in place */
} frame;

/* Lives on the stack, which makes its pointers roots. */
typedef struct decoder {
    const codec *config;
    const uint8_t *data, *value_start;
    reader input;
    const uint8_t *item_start; /* for error messages, as is `field` */
    field_layout *field;
    cay_status status;
    void *result;

    frame current;
    size_t depth;
    frame *inline_frames;   /* the outermost ancestors of `current`, also on the stack */
    vector deep_frames;     /* the others, whose pointers are stale */
    cay_list *deep_objects; /* their containers and keys */
    record_layout *last_layout;

    cay_list *mark_values; /* by mark index */
    bool is_indexed, has_cleanup;
    input_index index;
    vector joined_chunks; /* the latest indefinite-length string */

    size_t object_count, heap_bytes;
    size_t declared_count; /* children of all containers so far; each takes a byte of input */
} decoder;

/* Errors. Each function that fails sets `status` and returns false. */

[[gnu::cold]] CAY_PRINTF(2, 3) static bool reject(decoder *self, const char *format, ...) {
    char problem[PROBLEM_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    ptrdiff_t offset = self->item_start - self->data;
    self->status = self->field ? cay_proxy_error(CAY_INVALID, "offset %td: %s.%s: %s", offset,
                                                 self->current.layout->type->name,
                                                 self->field->key.text, problem)
                               : cay_proxy_error(CAY_INVALID, "offset %td: %s", offset, problem);
    return false;
}

static bool reject_kind(decoder *self, const char *expected, item_kind actual) {
    return reject(self, "expected %s, found %s", expected, item_describe(actual));
}

static bool reject_object_count(decoder *self, size_t limit) {
    return reject(self, "more than the limit of %zu objects", limit);
}

static bool fail_allocation(decoder *self) {
    self->status = report_no_memory("the decoder");
    return false;
}

static void free_vectors(void *context) {
    decoder *self = context;
    vector_free(&self->deep_frames);
    vector_free(&self->joined_chunks);
    scanner_free_index(&self->index);
}

/* Precedes each use of `malloc` memory, which a kill would otherwise leak. */
static bool register_cleanup(decoder *self) {
    if (!self->has_cleanup) self->status = cay_defer(free_vectors, self);
    self->has_cleanup = !self->status;
    return self->has_cleanup;
}

/* Items. */

static extent *get_mark(const decoder *self, size_t index) {
    return &VECTOR_ITEMS(&self->index.marks.extents, extent)[index];
}

static size_t count_marks(const decoder *self) {
    return self->mark_values ? cay_length(self->mark_values) : 0;
}

static void add_mark(decoder *self) {
    if (!self->mark_values) self->mark_values = cay_list_new();
    cay_list_push(self->mark_values, NULL);
}

static bool ensure_index(decoder *self) {
    if (self->is_indexed) return true;
    if (!register_cleanup(self)) return false;
    reader input = {self->value_start, self->input.end};
    size_t max_extents = min_u64(self->config->max_objects, self->config->max_bytes / 8 + 1);
    scan_result result = scanner_build_index(&self->index, &input, max_extents);
    if (result == SCAN_NO_MEMORY) return fail_allocation(self);
    if (result) {
        self->item_start = input.cursor;
        self->field = nullptr;
        if (result == SCAN_OVER_LIMIT) return reject_object_count(self, max_extents);
        return reject_kind(self, "a value",
                           result == SCAN_TRUNCATED ? ITEM_TRUNCATED : ITEM_MALFORMED);
    }
    self->is_indexed = true;
    /* Nothing has been skipped yet, so each mark so far is built, or is about to be. */
    for (size_t i = 0; i < count_marks(self); i++) get_mark(self, i)->is_built = true;
    while (count_marks(self) < VECTOR_COUNT(&self->index.marks.extents, extent)) add_mark(self);
    return true;
}

/* Turns an ITEM_INDEFINITE into the equivalent definite-length head. */
[[gnu::noinline]] static bool resolve_length(decoder *self, item_head *head,
                                             const uint8_t **resume) {
    if (!ensure_index(self)) return false;
    const extent *bounds = scanner_find_extent(&self->index.indefinite_items, self->input.cursor);
    head->kind = (item_kind)head->argument;
    if (head->kind == ITEM_ARRAY || head->kind == ITEM_MAP) {
        head->argument = head->kind == ITEM_MAP ? bounds->child_count / 2 : bounds->child_count;
        if (resume && !*resume) *resume = bounds->end;
        return true;
    }
    vector *joined = &self->joined_chunks;
    joined->size = 0;
    for (size_t i = 0; i < bounds->child_count; i++) {
        item_head chunk;
        item_read(&self->input, &chunk);
        if (!vector_append(joined, chunk.data, chunk.argument)) return fail_allocation(self);
    }
    self->input.cursor = bounds->end;
    head->argument = joined->size;
    head->data = joined->size ? joined->data : bounds->end;
    return true;
}

/* An indefinite-length container sets `*resume` to its end, unless an outer item has set it.
 * `resume` may be nullptr where a container would be rejected. */
static inline bool read_head(decoder *self, item_head *head, const uint8_t **resume) {
    self->item_start = self->input.cursor;
    item_read(&self->input, head);
    return head->kind != ITEM_INDEFINITE || resolve_length(self, head, resume);
}

static inline bool expect_head(decoder *self, item_head *head, item_kind kind,
                               const uint8_t **resume) {
    return read_head(self, head, resume) &&
           (head->kind == kind || reject_kind(self, item_describe(kind), head->kind));
}

/* Objects. Each builder sets `child->container`, and describes in `child` what is left to read. */

/* Precedes each allocation. */
static inline bool charge_object(decoder *self, size_t size) {
    if (++self->object_count > self->config->max_objects)
        return reject_object_count(self, self->config->max_objects);
    self->heap_bytes += OBJECT_BYTES + size;
    size_t max_heap_bytes = DECODED_BYTES_PER_BYTE * self->config->max_bytes;
    return self->heap_bytes <= max_heap_bytes ||
           reject(self, "more than the limit of %zu bytes of objects", max_heap_bytes);
}

/* A length is accepted only if the input has a byte for each child that has been declared. */
static inline bool declare_children(decoder *self, const item_head *head, frame_kind kind,
                                    frame *child) {
    size_t item_count = head->kind == ITEM_MAP ? 2 * head->argument : head->argument;
    self->declared_count += item_count;
    if (head->argument > reader_get_remaining(&self->input) ||
        self->declared_count > (size_t)(self->input.end - self->data))
        return reject(self, "truncated input: too short for a length of %" PRIu64, head->argument);
    child->kind = kind;
    child->child_count = kind == IN_MAP ? item_count : head->argument;
    return true;
}

static bool build_collection(decoder *self, const item_head *head, frame_kind kind, frame *child) {
    size_t entry_bytes = kind == IN_MAP ? MAP_ENTRY_BYTES : sizeof(void *);
    if (!declare_children(self, head, kind, child) ||
        !charge_object(self, entry_bytes * head->argument))
        return false;
    child->container = kind == IN_MAP    ? (void *)cay_map_new()
                       : kind == IN_LIST ? (void *)cay_list_new()
                                         : (void *)cay_array_new(head->argument);
    if (kind == IN_MAP) cay_map_reserve(child->container, head->argument);
    return true;
}

static void reverse_byte_order(uint8_t *elements, size_t size, size_t element_size) {
    for (size_t offset = 0; offset < size; offset += element_size) {
        uint64_t reversed = __builtin_bswap64(scalar_load_bits(elements + offset, element_size));
        scalar_store_bits(elements + offset, element_size, reversed >> (64 - 8 * element_size));
    }
}

static bool build_number_array(decoder *self, uint64_t tag, frame *child) {
    bool is_float = tag & NUMBERS_FLOAT, is_little_endian = tag & NUMBERS_LITTLE_ENDIAN;
    cay_element_type type = {is_float               ? CAY_KIND_FLOAT
                             : tag & NUMBERS_SIGNED ? CAY_KIND_INT
                                                    : CAY_KIND_UINT,
                             (size_t)1 << ((tag & NUMBERS_SIZE_MASK) + is_float)};
    bool is_reserved = type.kind == CAY_KIND_INT && type.size == 1 && is_little_endian;
    if (tag - TAG_NUMBER_ARRAY >= NUMBER_ARRAY_TAG_COUNT || is_reserved ||
        (is_float && type.size != sizeof(float) && type.size != sizeof(double)))
        return reject(self, "unsupported tag %" PRIu64, tag);
    item_head content;
    if (!expect_head(self, &content, ITEM_BYTES, nullptr) ||
        !charge_object(self, 2 * OBJECT_BYTES + content.argument))
        return false;
    if (content.argument % type.size)
        return reject(self, "%" PRIu64 " bytes are no whole number of %zu-byte elements",
                      content.argument, type.size);
    child->container = cay_number_array_new(type, content.data, content.argument / type.size);
    if (is_little_endian != (BYTE_ORDER == LITTLE_ENDIAN) && type.size > 1)
        reverse_byte_order((uint8_t *)cay_element_data(child->container), content.argument,
                           type.size);
    return true;
}

static bool build_builtin(decoder *self, const item_head *name, frame *child) {
    item_head content;
    if (item_is_text(name, "cay_list"))
        return expect_head(self, &content, ITEM_ARRAY, &child->resume) &&
               build_collection(self, &content, IN_LIST, child);
    bool is_string = item_is_text(name, "cay_string");
    bool is_frozen = item_is_text(name, FROZEN_BUFFER_NAME);
    if (!is_string && !is_frozen && !item_is_text(name, "cay_buffer")) {
        char text[NAME_BYTES];
        return reject(self, "the type %s is not allowed",
                      text_sanitize(text, sizeof text, name->data, name->argument));
    }
    if (!expect_head(self, &content, ITEM_BYTES, nullptr) || !charge_object(self, content.argument))
        return false;
    if (is_string) {
        child->container = cay_string_from(content.data, content.argument);
        return true;
    }
    cay_buffer *buffer = child->container = cay_buffer_new(content.argument);
    if (content.argument) memcpy(cay_data(buffer), content.data, content.argument);
    if (is_frozen) cay_buffer_freeze(buffer);
    return true;
}

/* Advances over `name` if the input continues with exactly its usual encoding. */
static inline bool match_name(decoder *self, const uint8_t *start, const encoded_name *name) {
    size_t size = name->size;
    if ((size_t)(self->input.end - start) < size + sizeof(uint64_t)) return false;
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t actual, expected;
        memcpy(&actual, start + offset, sizeof actual);
        memcpy(&expected, name->bytes + offset, sizeof expected);
        size_t ignored_bits = 8 * saturating_sub(offset + sizeof actual, size);
        if (le64toh(actual ^ expected) << ignored_bits) return false;
    }
    self->input.cursor = start + size;
    return true;
}

static bool build_typed(decoder *self, frame *child) {
    record_layout *layout = self->last_layout;
    item_head head, name;
    if (layout && match_name(self, self->item_start, &layout->prefix)) {
        head = (item_head){.kind = ITEM_MAP, .argument = layout->type->field_count};
    } else {
        if (!expect_head(self, &head, ITEM_ARRAY, &child->resume)) return false;
        if (head.argument != 2) return reject(self, "tag 27 does not hold [name, content]");
        if (!expect_head(self, &name, ITEM_TEXT, nullptr)) return false;
        layout = type_set_find(&self->config->allowed_types, &name);
        if (!layout) return build_builtin(self, &name, child);
        if (!expect_head(self, &head, ITEM_MAP, &child->resume)) return false;
    }
    if (!declare_children(self, &head, IN_RECORD, child) ||
        !charge_object(self, layout->type->size))
        return false;
    self->last_layout = child->layout = layout;
    child->container = cay_new_of(layout->type);
    return true;
}

[[gnu::always_inline]] static inline bool build_value(decoder *self, const item_head *head,
                                                      frame *child) {
    switch (head->kind) {
    case ITEM_NULL: return true;
    case ITEM_BOOL: child->container = cay_from_bool(head->argument); return true;
    case ITEM_FLOAT: child->container = cay_from_double(head->real); return true;
    case ITEM_UINT:
    case ITEM_NEGATIVE:
        if (head->argument >> 62) return reject(self, "an integer of more than 63 bits");
        child->container =
            cay_from_int((int64_t)(head->kind == ITEM_UINT ? head->argument : ~head->argument));
        return true;
    case ITEM_TEXT:
    case ITEM_BYTES:
        if (!charge_object(self, head->argument)) return false;
        child->container = head->kind == ITEM_TEXT
                               ? (void *)cay_string_from(head->data, head->argument)
                               : (void *)cay_bytes_from(head->data, head->argument);
        return true;
    case ITEM_ARRAY: return build_collection(self, head, IN_ARRAY, child);
    case ITEM_MAP: return build_collection(self, head, IN_MAP, child);
    case ITEM_TAG:
        if (head->argument == TAG_TYPED) return build_typed(self, child);
        return build_number_array(self, head->argument, child);
    default: return reject_kind(self, "a value", head->kind);
    }
}

/* Builds the mark that starts at the cursor. */
static bool build_mark(decoder *self, size_t index, frame *child) {
    item_head head;
    if (!read_head(self, &head, &child->resume) || !build_value(self, &head, child)) return false;
    if (self->is_indexed) get_mark(self, index)->is_built = true;
    cay_list_set(self->mark_values, index, child->container);
    return true;
}

/* Follows a tag 28. */
static bool read_mark(decoder *self, frame *child) {
    if (!self->is_indexed) {
        if (count_marks(self) == self->config->max_objects)
            return reject_object_count(self, self->config->max_objects);
        add_mark(self);
        return build_mark(self, count_marks(self) - 1, child);
    }
    const extent *mark = scanner_find_extent(&self->index.marks, self->input.cursor);
    size_t index = (size_t)(mark - get_mark(self, 0));
    if (!mark->is_built) return build_mark(self, index, child);
    child->container = cay_list_get(self->mark_values, index);
    self->input.cursor = mark->end;
    return true;
}

/* Follows a tag 29. */
static bool read_reference(decoder *self, frame *child) {
    item_head head;
    if (!expect_head(self, &head, ITEM_UINT, nullptr)) return false;
    size_t index = head.argument;
    if (index >= count_marks(self) ||
        (self->is_indexed && get_mark(self, index)->start > self->item_start))
        return reject(self, "shared value %zu has not appeared yet", index);
    if (self->is_indexed && !get_mark(self, index)->is_built) {
        child->resume = self->input.cursor;
        self->input.cursor = get_mark(self, index)->start;
        return build_mark(self, index, child);
    }
    child->container = cay_list_get(self->mark_values, index);
    return true;
}

static inline bool read_value(decoder *self, frame *child) {
    item_head head;
    do {
        if (!read_head(self, &head, &child->resume)) return false;
    } while (head.kind == ITEM_TAG && head.argument == TAG_SELF_DESCRIBED);
    if (head.kind == ITEM_TAG && head.argument == TAG_SHAREABLE) return read_mark(self, child);
    if (head.kind == ITEM_TAG && head.argument == TAG_SHARED) return read_reference(self, child);
    return build_value(self, &head, child);
}

/* Containers. */

static inline bool check_target(decoder *self, const void *value) {
    field_layout *layout = self->field;
    if (!value || !layout->is_typed_reference) return true;
    const cay_type *type = cay_type_of(value);
    if (type && type == __atomic_load_n(&layout->matched_type, __ATOMIC_RELAXED)) return true;
    if (!type || strcmp(type->name, layout->field->target) != 0)
        return reject(self, "expected %s, found %s", layout->field->target,
                      type ? type->name : "an integer");
    __atomic_store_n(&layout->matched_type, type, __ATOMIC_RELAXED);
    return true;
}

static inline bool store_child(decoder *self, size_t index, void *value) {
    frame *parent = &self->current;
    switch (parent->kind) {
    case AT_ROOT: self->result = value; break;
    case IN_RECORD:
        if (!check_target(self, value)) return false;
        cay_set_field(parent->container, self->field->field, value);
        break;
    case IN_ARRAY: cay_array_set(parent->container, index, value); break;
    case IN_LIST: cay_list_push(parent->container, value); break;
    case IN_MAP:
        if (index % 2) {
            cay_map_set(parent->container, parent->key, value);
            break;
        }
        if (!value) return reject(self, "a map key is null");
        parent->key = value;
    }
    return true;
}

[[gnu::noinline]] static bool push_deep_frame(decoder *self) {
    if (!register_cleanup(self)) return false;
    if (!self->deep_objects) self->deep_objects = cay_list_new();
    cay_list_push(self->deep_objects, self->current.container);
    cay_list_push(self->deep_objects, self->current.key);
    return vector_append(&self->deep_frames, &self->current, sizeof self->current) ||
           fail_allocation(self);
}

/* A finished frame is not saved, so a linked list needs no stack. */
static inline bool enter_child(decoder *self, const frame *child) {
    if (self->current.next_index < self->current.child_count || self->current.resume) {
        if (self->depth < INLINE_FRAME_COUNT)
            self->inline_frames[self->depth] = self->current;
        else if (!push_deep_frame(self))
            return false;
        self->depth++;
    }
    self->current = *child;
    return true;
}

/* Returns false if `current` was the outermost frame. */
static inline bool leave_container(decoder *self) {
    if (self->current.resume) self->input.cursor = self->current.resume;
    if (!self->depth) return false;
    if (--self->depth < INLINE_FRAME_COUNT) {
        self->current = self->inline_frames[self->depth];
        return true;
    }
    vector_pop(&self->deep_frames, &self->current, sizeof self->current);
    self->current.key = cay_list_pop(self->deep_objects);
    self->current.container = cay_list_pop(self->deep_objects);
    return true;
}

/* Sets `field`, or leaves it nullptr for an unknown name. Fields nearly always come in the order of
 * their declaration, so the search starts at `index`. */
static inline bool read_field_name(decoder *self, size_t index) {
    record_layout *layout = self->current.layout;
    size_t field_count = layout->type->field_count;
    if (index >= field_count) index = 0;
    if (match_name(self, self->input.cursor, &layout->fields[index].key)) {
        self->field = &layout->fields[index];
        return true;
    }
    item_head name;
    if (!expect_head(self, &name, ITEM_TEXT, nullptr)) return false;
    for (size_t i = 0; i < field_count && !self->field; i++) {
        const encoded_name *key = &layout->fields[index].key;
        if (key->text_length == name.argument && !memcmp(key->text, name.data, name.argument))
            self->field = &layout->fields[index];
        if (++index == field_count) index = 0;
    }
    return true;
}

static bool store_port(decoder *self, const item_head *address) {
    const codec *config = self->config;
    cay_port port = {};
    if (address->kind == ITEM_BYTES && address->argument == PORT_ADDRESS_BYTES &&
        config->decode_port)
        self->status = config->decode_port(config->context, address->data, &port);
    else if (address->kind != ITEM_NULL)
        return reject_kind(self, config->decode_port ? "a port" : "null", address->kind);
    memcpy((char *)self->current.container + self->field->field->offset, &port, sizeof port);
    return !self->status;
}

static inline bool read_plain_field(decoder *self) {
    item_head head;
    if (!read_head(self, &head, nullptr)) return false;
    if (self->field->field->kind == CAY_KIND_PORT) return store_port(self, &head);
    if (scalar_decode(&head, self->field->field, self->current.container)) return true;
    if (head.kind >= ITEM_BREAK) return reject_kind(self, "a value", head.kind);
    return reject(self, "%s does not fit the field", item_describe(head.kind));
}

static inline bool read_child(decoder *self) {
    size_t index = self->current.next_index++;
    self->field = nullptr;
    if (self->current.kind == IN_RECORD) {
        if (!read_field_name(self, index)) return false;
        if (!self->field) {
            if (!ensure_index(self)) return false;
            scanner_skip_item(&self->index, &self->input);
            return true;
        }
        if (self->field->field->kind != CAY_KIND_REF) return read_plain_field(self);
    }
    frame child = {};
    const uint8_t *start = self->input.cursor;
    if (!read_value(self, &child)) return false;
    self->item_start = start;
    if (!store_child(self, index, child.container)) return false;
    if (child.child_count) return enter_child(self, &child);
    if (child.resume) self->input.cursor = child.resume;
    return true;
}

static void read_input(void *context) {
    decoder *self = context;
    do {
        while (self->current.next_index < self->current.child_count)
            if (!read_child(self)) return;
    } while (leave_container(self));
    self->field = nullptr;
    self->item_start = self->input.cursor;
    if (reader_get_remaining(&self->input))
        reject(self, "%zu bytes after the end of the value", reader_get_remaining(&self->input));
}

cay_status codec_decode(const codec *config, const uint8_t *data, size_t start, size_t size,
                        void **value) {
    *value = nullptr;
    if (size > config->max_bytes)
        return cay_proxy_error(CAY_INVALID,
                               "offset %zu: the input has %zu bytes, above the limit of %zu",
                               config->max_bytes, size, config->max_bytes);
    if (!size) return cay_proxy_error(CAY_INVALID, "offset 0: the input is empty");
    frame inline_frames[INLINE_FRAME_COUNT];
    decoder self = {.config = config,
                    .data = data,
                    .value_start = data + start,
                    .input = {data + start, data + size},
                    .current.child_count = 1,
                    .inline_frames = inline_frames};
    cay_status status = cay_try(read_input, &self);
    if (!status) status = self.status;
    if (!status) *value = self.result;
    return status;
}
