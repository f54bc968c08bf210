/* The expansions of CAY_RECORD, cay_set and cay_raw, whose contracts are in <cay/object.h>. */
#ifndef CAY_RECORD_MACROS_H
#define CAY_RECORD_MACROS_H

#include <cay/detail/inline.h>

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */

#define CAY_REFS_cay_ref_(record, type, name) type *const name;
#define CAY_REFS_cay_scalar_(record, type, name)
#define CAY_REFS_cay_raw_(record, type, name)

#define CAY_DATA_cay_ref_(record, type, name)
#define CAY_DATA_cay_scalar_(record, type, name) __typeof__(type) name;
#define CAY_DATA_cay_raw_(record, type, name) CAY_RAW_STORAGE_(record, type, name) name;

#define CAY_NAMES_cay_ref_(record, type, name) char name;
#define CAY_NAMES_cay_scalar_(record, type, name) char name;
#define CAY_NAMES_cay_raw_(record, type, name) char name;

#define CAY_CHECK_cay_ref_(record, type, name) \
    CAY_STATIC_ASSERT_(CAY_SAME_TYPE_(volatile type *, type volatile *), \
        "CAY_REF: the type of " #name " is a pointer; name the type that it points to"); \
    CAY_STATIC_ASSERT_(CAY_KIND_OF_(type) == CAY_KIND_RAW, \
        "CAY_REF: the type of " #name " is not a record, a built-in type or void; use CAY_RAW");
#define CAY_CHECK_cay_scalar_(record, type, name) \
    CAY_STATIC_ASSERT_(CAY_KIND_OF_(type) != CAY_KIND_RAW, \
        "CAY_FIELD: the type of " #name " is not a number, bool or cay_port; " \
        "use CAY_REF for a managed object, or else CAY_RAW");
#define CAY_CHECK_cay_raw_(record, type, name) \
    CAY_STATIC_ASSERT_(CAY_IS_TRIVIALLY_COPYABLE_(type), \
        "CAY_RAW: the type of " #name " is not trivially copyable; keep it in a cay_resource");

#define CAY_DESCRIBE_cay_ref_(record, type, name) \
    {#name, CAY_KIND_REF, sizeof(void *), #type, offsetof(record, name)},
#define CAY_DESCRIBE_cay_scalar_(record, type, name) \
    {#name, CAY_KIND_OF_(type), sizeof(type), NULL, offsetof(record, name)},
#define CAY_DESCRIBE_cay_raw_(record, type, name) \
    {#name, CAY_KIND_RAW, sizeof(type), NULL, offsetof(record, name)},

/* Each translation unit has its own descriptor of the record. The library interns it on first use,
 * so equal descriptors are one type however the program is linked. */
#define CAY_RECORD_(record, ...) \
    typedef struct record record; \
    struct record { \
        CAY_EACH_(CAY_REFS_, record, __VA_ARGS__) \
        CAY_EACH_(CAY_DATA_, record, __VA_ARGS__) \
    }; \
    struct record##_cay_names_ { CAY_EACH_(CAY_NAMES_, record, __VA_ARGS__) }; \
    CAY_EACH_(CAY_CHECK_, record, __VA_ARGS__) \
    __attribute__((unused)) static inline uint64_t record##_cay_header_(void) { \
        static const cay_field cay_fields_[] = {CAY_EACH_(CAY_DESCRIBE_, record, __VA_ARGS__)}; \
        static const cay_type cay_descriptor_ = { \
            #record, sizeof(record), sizeof cay_fields_ / sizeof *cay_fields_, cay_fields_}; \
        CAY_STATIC_ASSERT_(sizeof(struct record##_cay_names_) * sizeof *cay_fields_ == \
                sizeof cay_fields_, \
            "CAY_RECORD: a field name is not an identifier; write CAY_RAW(char[8], name)"); \
        static uint64_t cay_interned_; \
        uint64_t cay_cached_ = __atomic_load_n(&cay_interned_, __ATOMIC_ACQUIRE); \
        return CAY_LIKELY_(cay_cached_) ? cay_cached_ \
                                       : cay_intern_(&cay_descriptor_, &cay_interned_); \
    } \
    CAY_TYPE_TRAIT_(record) \
    CAY_STATIC_ASSERT_(__alignof__(record) <= 8, \
        "CAY_RECORD: " #record " needs an alignment above 8 bytes"); \
    CAY_STATIC_ASSERT_(sizeof(record) <= CAY_RECORD_MAX_BYTES, \
        "CAY_RECORD: " #record " is larger than CAY_RECORD_MAX_BYTES")

/* An optimiser may replace the base of an indexed access with a pointer far outside the object,
 * which is no root. No qualifier, attribute or pragma stops both compilers from doing so once the
 * array has decayed to a pointer. So a raw field that is or may contain an array is wrapped in a
 * struct that only cay_raw opens. C cannot inspect a struct's members, but one whose size equals
 * its alignment consists of a single scalar. */
enum { CAY_CLASS_POINTER_ = 5, CAY_CLASS_STRUCT_ = 12, CAY_CLASS_UNION_, CAY_CLASS_VECTOR_ = 19 };
#define CAY_LVALUE_(type) (*(__typeof__(type) *)0)
#define CAY_IS_CLASS_(type, class_) (__builtin_classify_type(CAY_LVALUE_(type)) == (class_))

#define CAY_SET_(object, field, value, counter) CAY_SET_AS_(object, field, value, \
    CAY_UNIQUE_(cay_container_, counter), CAY_UNIQUE_(cay_value_, counter))

#ifndef __cplusplus

#define CAY_KIND_OF_(type) _Generic((__typeof__(type) *)0, \
    bool *: CAY_KIND_BOOL, cay_port *: CAY_KIND_PORT, \
    float *: CAY_KIND_FLOAT, double *: CAY_KIND_FLOAT, \
    char *: (char)-1 < 0 ? CAY_KIND_INT : CAY_KIND_UINT, \
    signed char *: CAY_KIND_INT, short *: CAY_KIND_INT, int *: CAY_KIND_INT, \
    long *: CAY_KIND_INT, long long *: CAY_KIND_INT, \
    unsigned char *: CAY_KIND_UINT, unsigned short *: CAY_KIND_UINT, unsigned *: CAY_KIND_UINT, \
    unsigned long *: CAY_KIND_UINT, unsigned long long *: CAY_KIND_UINT, \
    default: CAY_KIND_RAW)

#define CAY_SAME_TYPE_(a, b) __builtin_types_compatible_p(a, b)
#define CAY_HAS_TYPE_(a, b) CAY_SAME_TYPE_(__typeof__(a), __typeof__(b))
#define CAY_IS_POINTER_(value) (__builtin_classify_type(value) == CAY_CLASS_POINTER_)
#define CAY_IS_C_STRING_(value) (CAY_HAS_TYPE_(value, char *) || CAY_HAS_TYPE_(value, const char *))

#if __STDC_VERSION__ >= 202311L
#define CAY_IS_NULLPTR_(value) CAY_HAS_TYPE_(value, nullptr)
#else
#define CAY_IS_NULLPTR_(value) 0
#endif

#define CAY_TYPE_TRAIT_(name)
#define CAY_IS_TRIVIALLY_COPYABLE_(type) 1
#define CAY_DECAYED_(type) __typeof__((void)0, CAY_LVALUE_(type))
#define CAY_IS_INDEXABLE_(type) \
    (CAY_IS_CLASS_(type, CAY_CLASS_POINTER_) \
         ? !CAY_HAS_TYPE_(type, CAY_DECAYED_(type)) && \
           !CAY_HAS_TYPE_(type, _Atomic(CAY_DECAYED_(type))) \
     : CAY_IS_CLASS_(type, CAY_CLASS_STRUCT_) ? sizeof(type) > __alignof__(type) \
     : CAY_IS_CLASS_(type, CAY_CLASS_UNION_) || CAY_IS_CLASS_(type, CAY_CLASS_VECTOR_))
#define CAY_RAW_STORAGE_(record, type, name) __typeof__(*__builtin_choose_expr( \
    CAY_IS_INDEXABLE_(type), \
    (struct record##_needs_cay_raw_for_##name { __typeof__(type) cay_contents_; } *)0, \
    (__typeof__(type) *)0))
#define CAY_RAW_(record, field) \
    (((__typeof__(&*(record)))CAY_HELD_(record))->field.cay_contents_)

#define CAY_SET_AS_(object, field, value, container, stored) __extension__({ \
    __auto_type container = (object); \
    __auto_type stored = (value); \
    _Static_assert(CAY_IS_POINTER_(container->field) && \
            CAY_HAS_TYPE_(&container->field, __typeof__(container->field) const *), \
        "cay_set: " #field " is not a CAY_REF field"); \
    _Static_assert(CAY_HAS_TYPE_(stored, container->field) || CAY_HAS_TYPE_(stored, void *) || \
            CAY_IS_NULLPTR_(stored) || \
            (CAY_HAS_TYPE_(container->field, void *) && CAY_IS_POINTER_(stored) && \
             !CAY_IS_C_STRING_(stored)), \
        "cay_set: the value has the wrong type for " #field); \
    cay_store_((void *const *)&container->field, stored); \
})

#else

extern "C++" {
#include <type_traits>

#define CAY_SAME_TYPE_(a, b) (std::is_same<a, b>::value)

#define CAY_KIND_OF_(type) \
    (std::is_same<type, bool>::value ? CAY_KIND_BOOL \
     : std::is_same<type, cay_port>::value ? CAY_KIND_PORT \
     : std::is_floating_point<type>::value ? CAY_KIND_FLOAT \
     : std::is_enum<type>::value ? cay_enum_<type>::is_signed ? CAY_KIND_INT : CAY_KIND_UINT \
     : !std::is_integral<type>::value ? CAY_KIND_RAW \
     : std::is_signed<type>::value ? CAY_KIND_INT : CAY_KIND_UINT)

template <class T, bool = std::is_enum<T>::value> struct cay_enum_ {
    static const bool is_signed = false;
};
template <class T> struct cay_enum_<T, true> {
    static const bool is_signed = std::is_signed<typename std::underlying_type<T>::type>::value;
};

/* Lets templates find a managed type's header, by argument-dependent lookup. */
#define CAY_TYPE_TRAIT_(name) extern "C++" { \
    __attribute__((unused)) static inline uint64_t cay_get_type_header_(const name *) { \
        return name##_cay_header_(); \
    } \
}

#define CAY_IS_TRIVIALLY_COPYABLE_(type) (std::is_trivially_copyable<__typeof__(type)>::value)

template <class T> struct cay_needs_cay_raw_ {
    T cay_contents_;
};
template <class T> using cay_raw_storage_ = typename std::conditional<
    std::is_class<T>::value ? (sizeof(T) > alignof(T))
        : std::is_array<T>::value || std::is_union<T>::value || CAY_IS_CLASS_(T, CAY_CLASS_VECTOR_),
    cay_needs_cay_raw_<T>, T>::type;
#define CAY_RAW_STORAGE_(record, type, name) cay_raw_storage_<__typeof__(type)>
#define CAY_RAW_(record, field) \
    (static_cast<__typeof__(&*(record))>(CAY_HELD_(&*(record)))->field.cay_contents_)

/* Defined only for the type of a CAY_REF field; converts from that type and from void *. */
template <class Field> struct cay_checked_;
template <class T> struct cay_checked_<T *const> {
    void *pointer;
    cay_checked_(T *value) : pointer(value) {}
    template <class U, class = typename std::enable_if<std::is_void<U>::value>::type>
    cay_checked_(U *value) : pointer(value) {}
};
}

#define CAY_SET_AS_(object, field, value, container, stored) __extension__({ \
    auto *container = &*(object); \
    cay_checked_<decltype(container->field)> stored{(value)}; \
    cay_store_(reinterpret_cast<void *const *>(&container->field), stored.pointer); \
})

#endif

/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
