/* Creates, formats and compares strings and bytes. */
#include "base/arithmetic.h"
#include "heap/allocate.h"
#include "heap/type.h"
#include <stdio.h>
#include <string.h>

/* `bytes` may be inside a managed object, which its interior pointer holds in place meanwhile. */
static inline void *copy_sequence(unsigned shape, const void *bytes, size_t length, bool may_fail) {
    bool is_string = shape == CAY_SHAPE_STRING_;
    char *object = likely(length < CAY_INLINE_BYTES_)
                       ? cay_allocate_((uint64_t)length << CAY_LENGTH_SHIFT_ | shape,
                                       length + is_string, may_fail)
                       : allocate_sequence(shape, length, false, may_fail);
    if (!object) return NULL;
    if (is_string) object[length] = '\0';
    return length ? memcpy(object, bytes, length) : object;
}

cay_string *cay_string_from(const void *bytes, size_t length) {
    return copy_sequence(CAY_SHAPE_STRING_, bytes, length, false);
}

cay_string *cay_try_string_from(const void *bytes, size_t length) {
    return copy_sequence(CAY_SHAPE_STRING_, bytes, length, true);
}

cay_string *cay_string_new(const char *text) {
    if (unlikely(!text)) heap_raise(CAY_INVALID, "cay_string_new: `text` is NULL");
    return cay_string_from(text, strlen(text));
}

cay_string *cay_string_format(const char *format, ...) {
    char inline_text[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(inline_text, sizeof inline_text, format, arguments);
    va_end(arguments);
    if (length < 0)
        heap_raise(CAY_INVALID, "cay_string_format: \"%s\" cannot be formatted", format);
    if ((size_t)length < sizeof inline_text) return cay_string_from(inline_text, (size_t)length);
    char *object = allocate_sequence(CAY_SHAPE_STRING_, (size_t)length, false, false);
    va_start(arguments, format);
    (void)vsnprintf(object, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return (cay_string *)object;
}

int cay_string_compare(const cay_string *a, const cay_string *b) {
    EXPECT_TYPE(cay_string, a);
    EXPECT_TYPE(cay_string, b);
    size_t a_length = header_length(cay_header_(a)), b_length = header_length(cay_header_(b));
    int order = memcmp(a, b, min_u64(a_length, b_length));
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

cay_bytes *cay_try_bytes_new(size_t length) {
    return allocate_sequence(CAY_SHAPE_BYTES_, length, true, true);
}

cay_bytes *cay_bytes_from(const void *bytes, size_t length) {
    return copy_sequence(CAY_SHAPE_BYTES_, bytes, length, false);
}
