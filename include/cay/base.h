/* Attributes, time and the port type, which every other header needs. Include <cay/cay.h>.
 * A name that ends in an underscore is an implementation detail. */
#ifndef CAY_BASE_H
#define CAY_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Standard attributes must precede GNU ones, so CAY_API uses the same syntax as CAY_MUST_USE. Both
 * go at the start of a declaration. An enum's fixed type is the one that older modes choose. */
#if defined(__cplusplus) ? __cplusplus >= 201703L : __STDC_VERSION__ >= 202311L
#define CAY_API [[__gnu__::__visibility__("default")]]
#define CAY_MUST_USE [[__nodiscard__]]
#define CAY_ENUM_TYPE_ : unsigned
#else
#define CAY_API __attribute__((visibility("default")))
#define CAY_MUST_USE __attribute__((warn_unused_result))
#define CAY_ENUM_TYPE_
#endif
#define CAY_NORETURN __attribute__((noreturn))
#define CAY_PRINTF(format_index, first_index)                                                      \
    __attribute__((format(printf, format_index, first_index)))

#ifdef __cplusplus
#define CAY_BEGIN_DECLS extern "C" {
#define CAY_END_DECLS }
#define CAY_STATIC_ASSERT_ static_assert
#else
#define CAY_BEGIN_DECLS
#define CAY_END_DECLS
#define CAY_STATIC_ASSERT_ _Static_assert
#endif

#define CAY_LIKELY_(condition) __builtin_expect(!!(condition), 1)

CAY_BEGIN_DECLS

/* Durations, timeouts and deadlines are nanoseconds. */
#define CAY_US(count) ((uint64_t)((count) * UINT64_C(1000)))
#define CAY_MS(count) ((uint64_t)((count) * UINT64_C(1000000)))
#define CAY_SECONDS(count) ((uint64_t)((count) * UINT64_C(1000000000)))
#define CAY_FOREVER UINT64_MAX

/* The monotonic clock that deadlines are measured on. Any thread. */
CAY_API uint64_t cay_now(void);

/* The address of a message queue. It can be copied, stored anywhere and put in a CAY_FIELD. Two
 * ports are equal if their ids are; the zero value is the null port. */
typedef struct cay_port {
    uint64_t id;
} cay_port;

CAY_END_DECLS

#endif
