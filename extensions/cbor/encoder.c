/* A depth-first walk with an explicit stack. It does not allocate in the heap, so no object moves,
 * and `malloc` memory may point at objects.
 *
 * Tag 28 must precede an object's first occurrence, before a second is known. So the first pass
 * assumes a tree; if it finds shared objects, a second pass writes the output again with tags. */
#include "extensions/cbor/encoder.h"

#include "base/error_path.h"
#include "base/utf8.h"
#include "extensions/cbor/layout.h"
#include "extensions/cbor/scalar.h"
#include "extensions/cbor/sharing.h"
#include <float.h>

enum { INLINE_FRAME_COUNT = 16, SHORT_STRING_BYTES = 64 };

typedef enum frame_kind { IN_RECORD, IN_ARRAY, IN_LIST, IN_MAP } frame_kind;

/* A container whose children are being written. A map counts keys and values separately. */
typedef struct frame {
    const void *container;
    frame_kind kind;
    size_t next_index, child_count;
    union {
        const record_layout *layout;
        struct {
            uint64_t map_position;
            void *map_value;
        };
    };
} frame;

typedef struct encoder {
    const codec *config;
    const void *root;
    vector *output, *buffers;
    vector frames;
    const record_layout *last_layout;
    bool is_second_pass;
    pointer_index marks; /* in the second pass: the shared objects, by their tag 29 index */
    sharing visited;
} encoder;

/* Reports the path to the current value, as a local send does. */
[[gnu::cold, gnu::noinline]] static cay_status reject(const encoder *self, const char *problem,
                                                      const char *subject) {
    error_path path = {};
    for (size_t depth = VECTOR_COUNT(&self->frames, frame); depth--;) {
        const frame *parent = &VECTOR_ITEMS(&self->frames, frame)[depth];
        size_t index = parent->next_index - 1;
        if (parent->kind == IN_RECORD)
            error_path_prepend_field(&path, parent->layout->fields[index].key.text);
        else if (parent->kind == IN_MAP)
            error_path_prepend_map_entry(&path, index % 2);
        else
            error_path_prepend_index(&path, index);
    }
    return cay_proxy_error(CAY_UNSENDABLE, "%s%s %s%s, which cannot be encoded",
                           cay_type_of(self->root)->name, error_path_get_text(&path), problem,
                           subject);
}

static inline cay_status check_size(const encoder *self, size_t extra_bytes) {
    if (self->output->size + extra_bytes <= self->config->max_bytes) return CAY_OK;
    return cay_proxy_error(CAY_UNSENDABLE, "the encoding is larger than the limit of %zu bytes",
                           self->config->max_bytes);
}

/* Returns the end of the output, or nullptr if memory is exhausted. */
static inline uint8_t *reserve_output(vector *output, size_t size) {
    return vector_ensure(output, size) ? output->data + output->size : nullptr;
}

static inline void commit_output(vector *output, const uint8_t *end) {
    output->size = (size_t)(end - output->data);
}

/* Also reserves space for an item head after the name, and returns that address or nullptr. */
static inline uint8_t *put_name(vector *output, const encoded_name *name) {
    size_t size = name->size;
    uint8_t *cursor = reserve_output(output, size + LAYOUT_COPY_STEP);
    if (!cursor) return nullptr;
    const uint8_t *bytes = name->bytes;
    for (size_t offset = 0; offset < size; offset += LAYOUT_COPY_STEP)
        memcpy(cursor + offset, bytes + offset, LAYOUT_COPY_STEP);
    output->size += size;
    return cursor + size;
}

[[gnu::noinline]] static void put_type_name(vector *output, const char *name) {
    item_put_head(output, ITEM_TAG, TAG_TYPED);
    item_put_head(output, ITEM_ARRAY, 2);
    item_put_text(output, name);
}

/* Single precision where that loses nothing. */
static uint8_t *store_double(uint8_t *cursor, double real) {
    if (real >= -FLT_MAX && real <= FLT_MAX && (double)(float)real == real)
        return item_store_argument(cursor, BYTE_FLOAT32, scalar_load_bits(&(float){(float)real}, 4),
                                   4);
    return item_store_argument(cursor, BYTE_FLOAT64, scalar_load_bits(&real, 8), 8);
}

static inline bool is_scalar(const void *value) {
    return !value || cay_is_int(value) || cay_is_bool(value) || cay_is_double(value);
}

static inline void put_scalar(vector *output, const void *value) {
    uint8_t *cursor = reserve_output(output, ITEM_HEAD_MAX_BYTES);
    if (!cursor) return;
    if (cay_is_int(value))
        cursor = item_store_int(cursor, cay_to_int(value));
    else if (!value)
        *cursor++ = BYTE_NULL;
    else if (cay_is_bool(value))
        *cursor++ = cay_to_bool(value) ? BYTE_TRUE : BYTE_FALSE;
    else
        cursor = store_double(cursor, cay_to_double(value));
    commit_output(output, cursor);
}

/* Copies `length` bytes in words of `step` bytes, the last of which may overlap. Returns their OR.
 */
static inline uint64_t copy_words(uint8_t *destination, const char *text, size_t length,
                                  size_t step) {
    uint64_t all_bits = scalar_load_bits(text + length - step, step);
    scalar_store_bits(destination + length - step, step, all_bits);
    for (size_t offset = 0; offset + step < length; offset += step) {
        uint64_t word = scalar_load_bits(text + offset, step);
        scalar_store_bits(destination + offset, step, word);
        all_bits |= word;
    }
    return all_bits;
}

/* Copies a string, and returns whether it is ASCII. */
static inline bool copy_ascii(uint8_t *destination, const char *text, size_t length) {
    uint64_t all_bits = length >= 8   ? copy_words(destination, text, length, 8)
                        : length >= 4 ? copy_words(destination, text, length, 4)
                        : length      ? copy_words(destination, text, length, 1)
                                      : 0;
    return !(all_bits & UINT64_C(0x8080808080808080));
}

[[gnu::noinline]] static cay_status put_string_slow(encoder *self, const char *text,
                                                    size_t length) {
    cay_status status = check_size(self, length);
    if (status) return status;
    bool is_text = utf8_is_valid(text, length);
    if (!is_text) put_type_name(self->output, "cay_string");
    item_put_string(self->output, is_text ? ITEM_TEXT : ITEM_BYTES, text, length);
    return CAY_OK;
}

static inline cay_status put_string(encoder *self, const char *text, size_t length) {
    vector *output = self->output;
    if (length > SHORT_STRING_BYTES || output->capacity - output->size < 2 * SHORT_STRING_BYTES)
        return put_string_slow(self, text, length);
    uint8_t *content = item_store_head(output->data + output->size, ITEM_TEXT, length);
    if (!copy_ascii(content, text, length)) return put_string_slow(self, text, length);
    commit_output(output, content + length);
    return CAY_OK;
}

[[gnu::noinline]] static cay_status put_bytes(encoder *self, const void *data, size_t size) {
    cay_status status = check_size(self, size);
    if (!status) item_put_string(self->output, ITEM_BYTES, data, size);
    return status;
}

[[gnu::noinline]] static cay_status put_buffer(encoder *self, const cay_buffer *buffer) {
    if (cay_is_disposed(buffer)) return reject(self, "is a disposed ", "cay_buffer");
    bool is_frozen = cay_buffer_is_frozen(buffer);
    if (!is_frozen && self->buffers && !self->is_second_pass &&
        !vector_append(self->buffers, &buffer, sizeof buffer))
        return report_no_memory("the list of buffers");
    put_type_name(self->output, is_frozen ? FROZEN_BUFFER_NAME : "cay_buffer");
    return put_bytes(self, cay_data(buffer), cay_length(buffer));
}

static cay_status put_number_array(encoder *self, const void *array) {
    cay_element_type type = cay_element_type_of(array);
    bool is_float = type.kind == CAY_KIND_FLOAT;
    unsigned tag = TAG_NUMBER_ARRAY + (unsigned)__builtin_ctzg(type.size >> is_float);
    tag += is_float ? NUMBERS_FLOAT : type.kind == CAY_KIND_INT ? NUMBERS_SIGNED : 0;
    if (type.size > 1 && BYTE_ORDER == LITTLE_ENDIAN) tag += NUMBERS_LITTLE_ENDIAN;
    item_put_head(self->output, ITEM_TAG, tag);
    return put_bytes(self, cay_element_data(array), cay_length(array) * type.size);
}

[[gnu::noinline]] static cay_status put_other_builtin(encoder *self, const void *object) {
    switch (cay_kind_of(object)) {
    case CAY_VALUE_BYTES: return put_bytes(self, cay_data(object), cay_length(object));
    case CAY_VALUE_BUFFER: return put_buffer(self, object);
    case CAY_VALUE_NUMBER_ARRAY: return put_number_array(self, object);
    default: return reject(self, "is a ", cay_type_of(object)->name);
    }
}

static inline cay_status push_frame(encoder *self, frame child) {
    frame *slot = (frame *)(void *)reserve_output(&self->frames, sizeof child);
    if (!slot) return report_no_memory("the encoder's stack");
    *slot = child;
    self->frames.size += sizeof child;
    return check_size(self, child.child_count); /* each child takes a byte or more */
}

static cay_status begin_collection(encoder *self, const void *collection, frame_kind kind) {
    size_t length = cay_length(collection);
    if (kind == IN_LIST) put_type_name(self->output, "cay_list");
    item_put_head(self->output, kind == IN_MAP ? ITEM_MAP : ITEM_ARRAY, length);
    return push_frame(self, (frame){.container = collection,
                                    .kind = kind,
                                    .child_count = kind == IN_MAP ? 2 * length : length});
}

static cay_status begin_record(encoder *self, const void *record, const cay_type *type) {
    if (!self->last_layout || self->last_layout->type != type) self->last_layout = layout_get(type);
    if (!self->last_layout) return report_no_memory("a record layout");
    put_name(self->output, &self->last_layout->prefix);
    return push_frame(self, (frame){.container = record,
                                    .kind = IN_RECORD,
                                    .child_count = type->field_count,
                                    .layout = self->last_layout});
}

/* Writes tag 28 or 29 if `object` is shared. Returns whether its contents must follow. */
[[gnu::noinline]] static bool put_sharing_tag(encoder *self, const void *object) {
    if (!sharing_is_shared(&self->visited, object)) return true;
    size_t mark_count = self->marks.count, index = pointer_index_add(&self->marks, object);
    bool is_first = self->marks.count > mark_count;
    item_put_head(self->output, ITEM_TAG, is_first ? TAG_SHAREABLE : TAG_SHARED);
    if (!is_first) item_put_head(self->output, ITEM_UINT, index);
    return is_first;
}

static cay_status put_object(encoder *self, const void *object) {
    if (self->is_second_pass ? !put_sharing_tag(self, object)
                             : !sharing_visit(&self->visited, object))
        return CAY_OK;
    if (self->visited.object_count > self->config->max_objects)
        return cay_proxy_error(CAY_UNSENDABLE, "the value has more than the limit of %zu objects",
                               self->config->max_objects);
    if (cay_as(cay_string, object)) return put_string(self, cay_chars(object), cay_length(object));
    if (cay_as(cay_array, object)) return begin_collection(self, object, IN_ARRAY);
    if (cay_as(cay_map, object)) return begin_collection(self, object, IN_MAP);
    const cay_type *type = cay_type_of(object);
    if (type->field_count) return begin_record(self, object, type);
    if (cay_as(cay_list, object)) return begin_collection(self, object, IN_LIST);
    return put_other_builtin(self, object);
}

static inline cay_status put_value(encoder *self, const void *value) {
    if (!is_scalar(value)) return put_object(self, value);
    put_scalar(self->output, value);
    return CAY_OK;
}

[[gnu::noinline]] static cay_status put_port(encoder *self, cay_port port) {
    if (!port.id) {
        put_scalar(self->output, nullptr);
        return CAY_OK;
    }
    if (!self->config->encode_port) return reject(self, "is a ", "cay_port");
    uint8_t address[PORT_ADDRESS_BYTES];
    cay_status status = self->config->encode_port(self->config->context, port, address);
    return status ? status : put_bytes(self, address, sizeof address);
}

static inline cay_status put_plain_field(encoder *self, const void *record,
                                         const field_layout *layout) {
    const cay_field *field = layout->field;
    uint8_t *cursor = put_name(self->output, &layout->key);
    if (!cursor) return report_no_memory("the encoding");
    if (field->kind == CAY_KIND_RAW) return reject(self, "is a raw field", "");
    if (field->kind == CAY_KIND_PORT)
        return put_port(self, *(const cay_port *)((const char *)record + field->offset));
    commit_output(self->output, scalar_encode(cursor, field, record));
    return CAY_OK;
}

static inline cay_status put_child(encoder *self, frame *parent) {
    size_t index = parent->next_index++;
    void *child = nullptr;
    switch (parent->kind) {
    case IN_RECORD: {
        const field_layout *layout = &parent->layout->fields[index];
        if (layout->field->kind != CAY_KIND_REF)
            return put_plain_field(self, parent->container, layout);
        put_name(self->output, &layout->key);
        child = *(void *const *)((const char *)parent->container + layout->field->offset);
        if (layout->is_typed_reference && child && is_scalar(child))
            return reject(self, "is a number or boolean in place of a ", layout->field->target);
        break;
    }
    case IN_ARRAY: child = cay_array_get(parent->container, index); break;
    case IN_LIST: child = cay_list_get(parent->container, index); break;
    case IN_MAP:
        if (index % 2)
            child = parent->map_value;
        else
            cay_map_next(parent->container, &parent->map_position, &child, &parent->map_value);
    }
    return put_value(self, child);
}

[[gnu::flatten, gnu::noinline]] static cay_status run_pass(encoder *self) {
    cay_status status = put_value(self, self->root);
    while (!status && self->frames.size) {
        size_t stack_size = self->frames.size;
        frame *top = (frame *)(void *)(self->frames.data + stack_size) - 1;
        /* A child container pushes a frame, which invalidates `top`. */
        while (!status && self->frames.size == stack_size) {
            if (top->next_index == top->child_count)
                self->frames.size -= sizeof *top;
            else
                status = put_child(self, top);
        }
    }
    if (status) return status;
    if (self->output->failed || self->visited.failed ||
        (self->is_second_pass && self->marks.failed))
        return report_no_memory("the encoding");
    return check_size(self, 0);
}

cay_status codec_encode(const codec *config, const void *value, vector *output, vector *buffers) {
    frame inline_frames[INLINE_FRAME_COUNT];
    encoder self; /* no initializer, which would clear the kilobyte in `visited` */
    self.config = config;
    self.root = value;
    self.output = output;
    self.buffers = buffers;
    self.frames = VECTOR_IN(inline_frames);
    self.last_layout = nullptr;
    self.is_second_pass = false;
    sharing_init(&self.visited);

    size_t start = output->size;
    cay_status status = run_pass(&self);
    if (!status && self.visited.has_shared) {
        const void *inline_marks[POINTER_INDEX_LINEAR_MAX];
        self.marks = POINTER_INDEX_IN(inline_marks);
        self.is_second_pass = true;
        output->size = start;
        status = run_pass(&self);
        pointer_index_free(&self.marks);
    }
    sharing_free(&self.visited);
    vector_free(&self.frames);
    return status;
}
