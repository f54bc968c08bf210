/* Rejects a C string as a value argument at compile time. Both convert to `void *`, and at run time
 * a string at an odd address would be taken for a tagged integer. */
#ifndef CAY_NOT_TEXT_H
#define CAY_NOT_TEXT_H

/* The macros would break the library's definitions of these functions. */
#if !defined(__cplusplus) && !defined(CAY_LIBRARY_)

/* Not a function, so calling it is an error whose message shows this name. */
extern struct cay_wrap_a_c_string_with_cay_string_new cay_wrap_a_c_string_with_cay_string_new;

/* clang-format off */
#define CAY_UNLESS_TEXT_(value, function) _Generic(*(__typeof__(value) *)0, \
    char *: cay_wrap_a_c_string_with_cay_string_new, \
    const char *: cay_wrap_a_c_string_with_cay_string_new, default: (function))
/* clang-format on */

#define CAY_FIRST_(function, value) CAY_UNLESS_TEXT_(value, function)(value)
#define CAY_SECOND_(function, a, value) CAY_UNLESS_TEXT_(value, function)(a, value)
#define CAY_THIRD_(function, a, b, value) CAY_UNLESS_TEXT_(value, function)(a, b, value)
#define CAY_SECOND_OF_MORE_(function, a, value, ...)                                               \
    CAY_UNLESS_TEXT_(value, function)(a, value, __VA_ARGS__)

#define cay_array_set(...) CAY_THIRD_(cay_array_set, __VA_ARGS__)
#define cay_list_set(...) CAY_THIRD_(cay_list_set, __VA_ARGS__)
#define cay_list_push(...) CAY_SECOND_(cay_list_push, __VA_ARGS__)
#define cay_list_push_front(...) CAY_SECOND_(cay_list_push_front, __VA_ARGS__)
#define cay_format_value(value, max_length)                                                        \
    CAY_UNLESS_TEXT_(value, cay_format_value)(value, max_length)
#define cay_equal(a, b) CAY_SECOND_(CAY_UNLESS_TEXT_(a, cay_equal), a, b)
#define cay_map_get(...) CAY_SECOND_(cay_map_get, __VA_ARGS__)
#define cay_map_has(...) CAY_SECOND_(cay_map_has, __VA_ARGS__)
#define cay_map_remove(...) CAY_SECOND_(cay_map_remove, __VA_ARGS__)
#define cay_map_set(map, key, value) CAY_THIRD_(CAY_UNLESS_TEXT_(key, cay_map_set), map, key, value)
#define cay_weak_map_set(map, key, value)                                                          \
    CAY_THIRD_(CAY_UNLESS_TEXT_(key, cay_weak_map_set), map, key, value)
#define cay_send(...) CAY_SECOND_(cay_send, __VA_ARGS__)
#define cay_send_wait(...) CAY_SECOND_OF_MORE_(cay_send_wait, __VA_ARGS__)
#define cay_call(...) CAY_SECOND_OF_MORE_(cay_call, __VA_ARGS__)
#define cay_call_wait(...) CAY_SECOND_OF_MORE_(cay_call_wait, __VA_ARGS__)
#define cay_reply(...) CAY_SECOND_(cay_reply, __VA_ARGS__)
#define cay_spawn(...) CAY_SECOND_OF_MORE_(cay_spawn, __VA_ARGS__)
#define cay_supervise(...) CAY_SECOND_OF_MORE_(cay_supervise, __VA_ARGS__)
#define cay_offload(...) CAY_SECOND_OF_MORE_(cay_offload, __VA_ARGS__)
#define cay_offload_with(...) CAY_SECOND_OF_MORE_(cay_offload_with, __VA_ARGS__)
#define cay_progress(...) CAY_FIRST_(cay_progress, __VA_ARGS__)
#define cay_exit(...) CAY_FIRST_(cay_exit, __VA_ARGS__)

#endif

#endif
