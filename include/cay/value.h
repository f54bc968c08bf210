/* The values that are not objects: integers, booleans and doubles. Each stands wherever a reference
 * can: in an array, list or map (as a key too), in a `void` reference of a record, as a message. */
#ifndef CAY_VALUE_H
#define CAY_VALUE_H

#include <cay/detail/inline.h>

CAY_BEGIN_DECLS

/* The low bits of a value:  xx1 an integer,  x10 a double,  100 a boolean,  000 a pointer. */
enum { CAY_FALSE_ = 4, CAY_TRUE_ = 12, CAY_DOUBLE_TAG_ = 2, CAY_TYPE_DOUBLE_ = 10 };

/* Adding this sets bits 61 and 60 to CAY_DOUBLE_TAG_ if the exponent starts with 0000, 0111, 1000
 * or 1111, and a rotation makes them the low bits ("Float Self-Tagging", Melancon et al.). */
#define CAY_DOUBLE_BIAS_ (UINT64_C(5) << 59)

CAY_API void *cay_box_double_(double number);
CAY_API CAY_NORETURN void cay_bad_value_(const char *call, const char *expected, const void *value);

/* Whether the value is a pointer, and so has a header. */
static inline bool cay_is_pointer_(const void *value) { return value && !((uintptr_t)value & 7); }

/* Integers have 63 bits and take no memory. cay_to_int does not check the type. Any thread. */
static inline void *cay_from_int(int64_t number) {
    return (void *)(uintptr_t)((uint64_t)number << 1 | 1);
}
static inline int64_t cay_to_int(const void *value) { return (int64_t)(intptr_t)value >> 1; }
static inline bool cay_is_int(const void *value) { return (uintptr_t)value & 1; }

/* Booleans take no memory, and neither is NULL. Any thread. cay_to_bool fails the isolate with
 * CAY_INVALID if `value` is not a boolean. */
static inline void *cay_from_bool(bool flag) {
    return (void *)(uintptr_t)(flag ? CAY_TRUE_ : CAY_FALSE_);
}
static inline bool cay_is_bool(const void *value) { return ((uintptr_t)value | 8) == CAY_TRUE_; }
static inline bool cay_to_bool(const void *value) {
    if (!CAY_LIKELY_(cay_is_bool(value))) cay_bad_value_("cay_to_bool", "a boolean", value);
    return (uintptr_t)value == CAY_TRUE_;
}

/* Doubles keep all 64 bits. Zeros, infinities, NaNs and magnitudes from 6e-39 to 6e38 take no
 * memory. Any other may be a 16-byte object, so cay_from_double needs an isolate, and a double is
 * stored and retained like an object. Compare two with cay_to_double or cay_equal, not as pointers.
 * cay_to_double also converts an integer; other values fail the isolate with CAY_INVALID. */
static inline void *cay_from_double(double number) {
    uint64_t bits;
    __builtin_memcpy(&bits, &number, sizeof bits);
    bits += CAY_DOUBLE_BIAS_;
    bits = bits << 4 | bits >> 60;
    if (!CAY_LIKELY_((bits & 3) == CAY_DOUBLE_TAG_)) return cay_box_double_(number);
    return (void *)(uintptr_t)bits;
}
static inline bool cay_is_double(const void *value) {
    if (!cay_is_pointer_(value)) return ((uintptr_t)value & 3) == CAY_DOUBLE_TAG_;
    return cay_shape_(value) == CAY_SHAPE_RECORD_ &&
           cay_header_(value) >> CAY_TYPE_SHIFT_ == CAY_TYPE_DOUBLE_;
}
static inline double cay_to_double(const void *value) {
    uint64_t bits = (uintptr_t)value;
    if (CAY_LIKELY_((bits & 3) == CAY_DOUBLE_TAG_))
        bits = (bits >> 4 | bits << 60) - CAY_DOUBLE_BIAS_;
    else if (cay_is_int(value))
        return (double)cay_to_int(value);
    else if (cay_is_double(value))
        bits = *(const cay_word_ *)value;
    else
        cay_bad_value_("cay_to_double", "a double or an integer", value);
    double number;
    __builtin_memcpy(&number, &bits, sizeof number);
    return number;
}

CAY_END_DECLS

#endif
