/* String builders: bytes that double as text is appended. */
#include "heap/objects/builder.h"

#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/type.h"
#include <stdio.h>
#include <string.h>

enum { MIN_CAPACITY = 56, INLINE_FORMAT_BYTES = 512 };

cay_builder *cay_builder_new(void) {
    return allocate_builtin(cay_builder_cay_header_(), sizeof(cay_builder), 1);
}

static size_t get_free_bytes(const cay_builder *builder) {
    return builder->storage ? cay_length(builder->storage) - builder->length : 0;
}

/* The allocation can run the soft-limit callback, which may append to this builder. */
[[gnu::noinline]] static void grow(cay_builder *builder, size_t added_bytes) {
    size_t required_bytes = builder->length + min_u64(added_bytes, CAY_MAX_LENGTH + 1);
    size_t capacity = max_u64(max_u64(required_bytes, 2 * builder->length), MIN_CAPACITY);
    cay_bytes *storage = allocate_sequence(CAY_SHAPE_BYTES_, capacity, false, false);
    if (builder->length > capacity) return;
    if (builder->length) memcpy(storage, builder->storage, builder->length);
    store_reference(&builder->storage, storage);
}

/* Extends the text by `length` > 0 bytes, and returns them. `spare_bytes` more follow them. */
static inline char *extend(cay_builder *builder, size_t length, size_t spare_bytes) {
    while (unlikely(get_free_bytes(builder) < length + spare_bytes))
        grow(builder, length + spare_bytes);
    builder->length += length;
    return (char *)builder->storage + builder->length - length;
}

void cay_builder_append(cay_builder *builder, const void *bytes, size_t length) {
    EXPECT_MUTABLE(cay_builder, builder);
    if (length) memcpy(extend(builder, length, 0), bytes, length);
}

void cay_builder_append_text(cay_builder *builder, const char *text) {
    if (unlikely(!text)) heap_raise(CAY_INVALID, "cay_builder_append_text: `text` is NULL");
    cay_builder_append(builder, text, strlen(text));
}

void cay_builder_append_string(cay_builder *builder, const cay_string *string) {
    EXPECT_TYPE(cay_string, string);
    cay_builder_append(builder, string, cay_length(string));
    cay_keep(string);
}

void cay_builder_append_format(cay_builder *builder, const char *format, ...) {
    EXPECT_MUTABLE(cay_builder, builder);
    char text[INLINE_FORMAT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length < 0)
        heap_raise(CAY_INVALID, "cay_builder_append_format: \"%s\" cannot be formatted", format);
    if ((size_t)length < sizeof text) {
        cay_builder_append(builder, text, (size_t)length);
        return;
    }
    char *end = extend(builder, (size_t)length, 1);
    va_start(arguments, format);
    (void)vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void cay_builder_clear(cay_builder *builder) {
    EXPECT_MUTABLE(cay_builder, builder);
    store_reference(&builder->storage, nullptr);
    builder->length = 0;
}

cay_string *cay_builder_to_string(const cay_builder *builder) {
    EXPECT_TYPE(cay_builder, builder);
    return cay_string_from(builder->storage, builder->length);
}
