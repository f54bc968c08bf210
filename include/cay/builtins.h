/* Strings, bytes, arrays, lists, maps and string builders. An index out of range fails the isolate
 * with CAY_OUT_OF_RANGE, a length above CAY_MAX_LENGTH with CAY_NO_MEMORY, and NULL or another type
 * of value with CAY_INVALID. The inline get and set calls check that they were given an object, but
 * not its type: check a `void *` with cay_as. */
#ifndef CAY_BUILTINS_H
#define CAY_BUILTINS_H

#include <cay/object.h>

CAY_BEGIN_DECLS

#define CAY_MAX_LENGTH ((UINT64_C(1) << 36) - 1)

#define CAY_BUILTIN_(name, shape, index)                                                           \
    typedef struct name name;                                                                      \
    static inline uint64_t name##_cay_header_(void) {                                              \
        return (uint64_t)(index) << CAY_TYPE_SHIFT_ | (shape);                                     \
    }                                                                                              \
    CAY_TYPE_TRAIT_(name)                                                                          \
    struct name

CAY_BUILTIN_(cay_string, CAY_SHAPE_STRING_, 0); /* immutable bytes, with a NUL after them */
CAY_BUILTIN_(cay_bytes, CAY_SHAPE_BYTES_, 0);   /* mutable bytes, aligned to 8 */
CAY_BUILTIN_(cay_array, CAY_SHAPE_ARRAY_, 0);   /* a fixed number of values */
CAY_BUILTIN_(cay_list, CAY_SHAPE_RECORD_, 1);   /* values, growing at both ends */
CAY_BUILTIN_(cay_map, CAY_SHAPE_SPECIAL_, 2);   /* values by key */

/* The types from the builder to the last number array keep their length in their second word. */
enum { CAY_TYPE_BUILDER_ = 12, CAY_TYPE_FIRST_NUMBER_ARRAY_ = 13, CAY_TYPE_FIRST_RECORD_ = 23 };

CAY_BUILTIN_(cay_builder, CAY_SHAPE_RECORD_, CAY_TYPE_BUILDER_); /* a string under construction */

/* A ring buffer of `mask_ + 1` slots, in which index 0 is at `head_`. `storage_` is one chunk, or
 * if the ring is longer than CAY_LIST_CHUNK_ an array of full-sized chunks. */
enum { CAY_LIST_CHUNK_ = 256 };
struct cay_list {
    void *const storage_;
    size_t length_, head_, mask_;
};

CAY_API size_t cay_length_slow_(const void *object);
CAY_API uint8_t *cay_data_slow_(const void *object);
CAY_API CAY_NORETURN void cay_bad_index_(const char *call, const void *container, size_t index);

/* The bytes in a string, bytes, buffer or builder; the values in an array, list or number array;
 * the entries in a map or weak map. */
static inline size_t cay_length(const void *object) {
    if (!CAY_LIKELY_(cay_is_pointer_(object))) cay_bad_value_("cay_length", "an object", object);
    uint64_t header = cay_header_(object), type = header >> CAY_TYPE_SHIFT_;
    if (cay_shape_(object) >= CAY_SHAPE_ARRAY_) return (size_t)(header >> CAY_LENGTH_SHIFT_);
    if (CAY_LIKELY_(type == cay_list_cay_header_() >> CAY_TYPE_SHIFT_) ||
        (type >= CAY_TYPE_BUILDER_ && type < CAY_TYPE_FIRST_RECORD_))
        return (size_t)((const cay_word_ *)object)[1];
    return cay_length_slow_(object);
}

/* For a loop over a list, whose static type spares each iteration the dispatch. */
static inline size_t cay_list_length_(const cay_list *list) {
    return CAY_LIKELY_(cay_is_pointer_(list)) ? list->length_ : cay_length(list);
}
#if !defined(__cplusplus) && !defined(CAY_LIBRARY_)
/* clang-format off */
#define cay_length(...) _Generic((__VA_ARGS__), cay_list *: cay_list_length_, \
    const cay_list *: cay_list_length_, default: cay_length)(__VA_ARGS__)
/* clang-format on */
#endif

/* The characters of a string, as a `const char *`, and the contents of bytes or a buffer, as a
 * `uint8_t *`. Each holds its object alive and in place until the calling function returns. To use
 * the pointer beyond that, keep the object too, and call cay_keep after the last use. */
#define cay_chars(string) ((const char *)CAY_HELD_(cay_string_checked_(string)))
#define cay_data(object) cay_data_(CAY_HELD_(object))

/* Holds the object alive and in place up to this point. It costs no instruction. */
static inline void cay_keep(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

static inline const cay_string *cay_string_checked_(const cay_string *string) {
    if (!CAY_LIKELY_(cay_is_pointer_(string))) cay_bad_value_("cay_chars", "a cay_string", string);
    return string;
}

static inline uint8_t *cay_data_(const void *object) {
    if (!CAY_LIKELY_(cay_is_pointer_(object) && cay_shape_(object) == CAY_SHAPE_BYTES_))
        return cay_data_slow_(object);
    return (uint8_t *)(uintptr_t)object;
}

/* Strings. One made from a pointer and a length may hold any bytes, NUL too. */
CAY_API cay_string *cay_string_new(const char *text);
CAY_API cay_string *cay_string_from(const void *bytes, size_t length);
CAY_API cay_string *cay_try_string_from(const void *bytes, size_t length);
CAY_API CAY_PRINTF(1, 2) cay_string *cay_string_format(const char *format, ...);

/* Orders by unsigned bytes, a prefix first: negative, zero or positive. */
CAY_API int cay_string_compare(const cay_string *a, const cay_string *b);

/* Builders, which append in amortised constant time for each byte. cay_builder_to_string copies the
 * text and leaves the builder as it is. */
CAY_API cay_builder *cay_builder_new(void);
CAY_API void cay_builder_append(cay_builder *builder, const void *bytes, size_t length);
CAY_API void cay_builder_append_text(cay_builder *builder, const char *text);
CAY_API void cay_builder_append_string(cay_builder *builder, const cay_string *string);
CAY_API CAY_PRINTF(2, 3) void cay_builder_append_format(cay_builder *builder, const char *format,
                                                        ...);
CAY_API void cay_builder_clear(cay_builder *builder);
CAY_API cay_string *cay_builder_to_string(const cay_builder *builder);

/* Bytes, all zero. */
static inline cay_bytes *cay_bytes_new(size_t length) {
    if (length >= CAY_INLINE_BYTES_)
        return (cay_bytes *)cay_sequence_new_(CAY_SHAPE_BYTES_, length, false);
    uint64_t header = (uint64_t)length << CAY_LENGTH_SHIFT_ | CAY_SHAPE_BYTES_;
    return (cay_bytes *)cay_allocate_zeroed_(header, length, false);
}
CAY_API cay_bytes *cay_try_bytes_new(size_t length);
CAY_API cay_bytes *cay_bytes_from(const void *bytes, size_t length);

/* Arrays, all NULL. */
static inline cay_array *cay_array_new(size_t length) {
    if (length >= CAY_INLINE_BYTES_ / sizeof(void *))
        return (cay_array *)cay_sequence_new_(CAY_SHAPE_ARRAY_, length, false);
    uint64_t header = (uint64_t)length << CAY_LENGTH_SHIFT_ | CAY_SHAPE_ARRAY_;
    return (cay_array *)cay_allocate_zeroed_(header, length * sizeof(void *), false);
}
CAY_API cay_array *cay_try_array_new(size_t length);

static inline void *const *cay_array_slot_(const char *call, const cay_array *array, size_t index) {
    if (!CAY_LIKELY_(cay_is_pointer_(array) && index < cay_header_(array) >> CAY_LENGTH_SHIFT_))
        cay_bad_index_(call, array, index);
    return (void *const *)(const void *)array + index;
}
static inline void *cay_array_get(const cay_array *array, size_t index) {
    return *cay_array_slot_("cay_array_get", array, index);
}
static inline void cay_array_set(cay_array *array, size_t index, void *value) {
    cay_store_(cay_array_slot_("cay_array_set", array, index), value);
}

/* Copies `count` values. The ranges may overlap. */
CAY_API void cay_array_copy(cay_array *to, size_t to_index, const cay_array *from,
                            size_t from_index, size_t count);

/* A stable sort. `compare` returns a negative number if `a` comes first, and may allocate. If it
 * fails the isolate, the values stay as they were. */
typedef int (*cay_compare_fn)(void *a, void *b, void *context);
CAY_API void cay_array_sort(cay_array *array, cay_compare_fn compare, void *context);

/* Lists. Both ends take amortised constant time, and growth never copies more than 2 KiB of values.
 * Popping an empty list is out of range. */
CAY_API cay_list *cay_list_new(void);
CAY_API void cay_list_push(cay_list *list, void *value);
CAY_API void *cay_list_pop(cay_list *list);
CAY_API void cay_list_push_front(cay_list *list, void *value);
CAY_API void *cay_list_pop_front(cay_list *list);
CAY_API void cay_list_clear(cay_list *list);
CAY_API cay_array *cay_list_to_array(const cay_list *list);

static inline void *const *cay_list_address_(const cay_list *list, size_t index) {
    void *const *storage = (void *const *)list->storage_;
    size_t position = (list->head_ + index) & list->mask_;
    if (list->mask_ < CAY_LIST_CHUNK_) return storage + position;
    return (void *const *)storage[position / CAY_LIST_CHUNK_] + position % CAY_LIST_CHUNK_;
}
static inline void *const *cay_list_slot_(const char *call, const cay_list *list, size_t index) {
    if (!CAY_LIKELY_(cay_is_pointer_(list) && index < list->length_))
        cay_bad_index_(call, list, index);
    return cay_list_address_(list, index);
}
static inline void *cay_list_get(const cay_list *list, size_t index) {
    return *cay_list_slot_("cay_list_get", list, index);
}
static inline void cay_list_set(cay_list *list, size_t index, void *value) {
    cay_store_(cay_list_slot_("cay_list_set", list, index), value);
}

/* Maps. Strings are equal keys if their bytes are, integers, booleans and doubles if their type and
 * bits are, and other objects only to themselves. NULL is not a key (CAY_INVALID), but is a value.
 * A map grows and shrinks in steps of a few KiB, under an index of one word to about 100 entries.
 * Its order differs from run to run, and after a removal. */
CAY_API cay_map *cay_map_new(void);
CAY_API void cay_map_set(cay_map *map, void *key, void *value);
CAY_API void *cay_map_get(const cay_map *map, const void *key); /* NULL if it is absent */
CAY_API bool cay_map_has(const cay_map *map, const void *key);
CAY_API bool cay_map_remove(cay_map *map, const void *key); /* whether it was there */
CAY_API void cay_map_clear(cay_map *map);

/* Sizes an empty map for `count` entries, so that adding them is faster. Ignores any other. */
CAY_API void cay_map_reserve(cay_map *map, size_t count);

/* cay_map_get for the string key with these bytes, without making the string. */
CAY_API void *cay_map_get_chars(const cay_map *map, const void *bytes, size_t length);

/* A hint that these string keys are about to be used. In a large map a lookup mostly waits for
 * memory, and this waits for many at once. A few dozen keys are best. It changes nothing. */
typedef struct cay_span {
    const char *bytes;
    size_t length;
} cay_span;
CAY_API void cay_map_prefetch(const cay_map *map, const cay_span *keys, size_t count);

/* Gives the next entry, or returns false after the last. `*position` starts at 0; `key` and `value`
 * may be NULL. Removing entries and replacing values between calls is safe. After an entry is
 * added the position still works, but a few entries may be seen twice or missed in this pass.
 * Taking the first entry and removing it takes amortised constant time. */
CAY_API bool cay_map_next(const cay_map *map, uint64_t *position, void **key, void **value);

CAY_END_DECLS

#endif
