/* Calls that take any value: classification, dispatch, slices, equality, deep copies and text. */
#ifndef CAY_DATA_H
#define CAY_DATA_H

#include <cay/builtins.h>

CAY_BEGIN_DECLS

typedef enum cay_value_kind CAY_ENUM_TYPE_ {
    CAY_VALUE_NULL,
    CAY_VALUE_BOOL,
    CAY_VALUE_INT,
    CAY_VALUE_DOUBLE,
    CAY_VALUE_STRING,
    CAY_VALUE_BYTES,
    CAY_VALUE_ARRAY,
    CAY_VALUE_LIST,
    CAY_VALUE_MAP,
    CAY_VALUE_RECORD,
    CAY_VALUE_NUMBER_ARRAY,
    CAY_VALUE_BUILDER,
    CAY_VALUE_BUFFER,
    CAY_VALUE_RESOURCE,
    CAY_VALUE_WEAK,
    CAY_VALUE_WEAK_MAP
} cay_value_kind;

/* For a `switch` over any value. */
CAY_API cay_value_kind cay_kind_of(const void *value);

/* Calls the handler of the first case that matches `value`, and returns whether there was one:
 *
 *     static void on_deposit(deposit *message, account *context);
 *     ...
 *     cay_dispatch(message, account, CAY_ON(deposit, on_deposit), CAY_ON_INT(on_tick),
 *                  CAY_OTHERWISE(on_unknown));
 *
 * A handler takes the value, converted to the case's type, and `context`; the compiler checks both.
 * `value` and `context` are evaluated once. */
#define cay_dispatch(value, context, ...)                                                          \
    __extension__({                                                                                \
        void *cay_dispatched_ = (value);                                                           \
        __typeof__(context) cay_context_ = (context);                                              \
        bool cay_matched_ = false;                                                                 \
        __VA_ARGS__;                                                                               \
        cay_matched_;                                                                              \
    })

/* `name` is a record or built-in type. */
#define CAY_ON(name, handler)                                                                      \
    CAY_CASE_(cay_as(name, cay_dispatched_), handler, (name *)cay_dispatched_)
#define CAY_ON_INT(handler)                                                                        \
    CAY_CASE_(cay_is_int(cay_dispatched_), handler, cay_to_int(cay_dispatched_))
#define CAY_ON_DOUBLE(handler)                                                                     \
    CAY_CASE_(cay_is_double(cay_dispatched_), handler, cay_to_double(cay_dispatched_))
#define CAY_ON_BOOL(handler)                                                                       \
    CAY_CASE_(cay_is_bool(cay_dispatched_), handler, cay_to_bool(cay_dispatched_))
/* Matches any value, NULL too, and passes it as a `void *`. */
#define CAY_OTHERWISE(handler) CAY_CASE_(true, handler, cay_dispatched_)

#define CAY_CASE_(condition, handler, argument)                                                    \
    (!cay_matched_ && (condition) ? (cay_matched_ = true, (void)(handler)(argument, cay_context_)) \
                                  : (void)0)

/* A new object of the same type with the `length` bytes, values or elements from `start`. It takes
 * a string, bytes, buffer, array, list or number array. A range past the end fails the isolate with
 * CAY_OUT_OF_RANGE. */
CAY_API void *cay_slice(const void *object, size_t start, size_t length);

/* The same range of a string, bytes or buffer as a cay_span, without a copy or a NUL. It holds the
 * object as cay_data does. */
#define cay_span_of(object, start, length) cay_span_of_(CAY_HELD_(object), start, length)
CAY_API cay_span cay_span_of_(const void *object, size_t start, size_t length);

/* Deep equality, in time linear in the two graphs, which may have cycles. Equal values have one
 * type: 1 differs from 1.0, and a list from an array. Floating-point numbers, ports and raw fields
 * compare by their bits, so a NaN equals itself and 0.0 differs from -0.0. Maps have the same keys,
 * as cay_map_get finds them, with equal values. Resources are equal if they hold one native object;
 * weak references and weak maps only to themselves. */
CAY_API bool cay_equal(const void *a, const void *b);

/* cay_clone of everything that `value` leads to, keeping its sharing and cycles. The copy of a
 * frozen graph is mutable, and refers to no frozen object. */
CAY_API void *cay_deep_clone(const void *value);

/* Any value as one line of valid UTF-8, for people: `order{id: 7, tags: ["a\n", 1.5], next: null}`.
 * Map keys are sorted. A reference to an enclosing object is `<cycle>`. Text that would be longer
 * than `max_length` bytes is cut and ends in "...". A `max_length` of 0 means 4096. */
CAY_API cay_string *cay_format_value(const void *value, size_t max_length);

CAY_END_DECLS

#endif
