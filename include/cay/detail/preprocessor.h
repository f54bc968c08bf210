/* Preprocessor iteration and unique names for the public macros. */
#ifndef CAY_PREPROCESSOR_H
#define CAY_PREPROCESSOR_H

/* GCC and clang accept __VA_OPT__ in every language mode, but under -pedantic they warn about it
 * outside a system header. */
#pragma GCC system_header

/* Unique names keep -Wshadow quiet about nested macros. clang would warn about __COUNTER__, and
 * does not report the shadowing of a name that a system header's macro has formed. */
#ifdef __clang__
#define CAY_COUNTER_ 0
#else
#define CAY_COUNTER_ __COUNTER__
#endif
#define CAY_CONCAT_(a, b) a##b
#define CAY_UNIQUE_(name, counter) CAY_CONCAT_(name, counter)

/* clang-format off */

/* A field is (kind, type, name). CAY_EACH_ expands pass##kind(record, type, name) for each. */
#define CAY_EACH_(pass, record, ...) CAY_EACH_1_(pass, record, __VA_ARGS__, )
#define CAY_VISIT_(pass, record, field) CAY_APPLY_(pass, record, CAY_UNPACK_ field)
#define CAY_UNPACK_(...) __VA_ARGS__
#define CAY_APPLY_(...) CAY_DISPATCH_(__VA_ARGS__)
#define CAY_DISPATCH_(pass, record, kind, type, name) pass##kind(record, type, name)

#define CAY_EACH_1_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_2_(p, r, __VA_ARGS__))
#define CAY_EACH_2_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_3_(p, r, __VA_ARGS__))
#define CAY_EACH_3_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_4_(p, r, __VA_ARGS__))
#define CAY_EACH_4_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_5_(p, r, __VA_ARGS__))
#define CAY_EACH_5_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_6_(p, r, __VA_ARGS__))
#define CAY_EACH_6_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_7_(p, r, __VA_ARGS__))
#define CAY_EACH_7_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_8_(p, r, __VA_ARGS__))
#define CAY_EACH_8_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_9_(p, r, __VA_ARGS__))
#define CAY_EACH_9_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_10_(p, r, __VA_ARGS__))
#define CAY_EACH_10_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_11_(p, r, __VA_ARGS__))
#define CAY_EACH_11_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_12_(p, r, __VA_ARGS__))
#define CAY_EACH_12_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_13_(p, r, __VA_ARGS__))
#define CAY_EACH_13_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_14_(p, r, __VA_ARGS__))
#define CAY_EACH_14_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_15_(p, r, __VA_ARGS__))
#define CAY_EACH_15_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_16_(p, r, __VA_ARGS__))
#define CAY_EACH_16_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_17_(p, r, __VA_ARGS__))
#define CAY_EACH_17_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_18_(p, r, __VA_ARGS__))
#define CAY_EACH_18_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_19_(p, r, __VA_ARGS__))
#define CAY_EACH_19_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_20_(p, r, __VA_ARGS__))
#define CAY_EACH_20_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_21_(p, r, __VA_ARGS__))
#define CAY_EACH_21_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_22_(p, r, __VA_ARGS__))
#define CAY_EACH_22_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_23_(p, r, __VA_ARGS__))
#define CAY_EACH_23_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_24_(p, r, __VA_ARGS__))
#define CAY_EACH_24_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_25_(p, r, __VA_ARGS__))
#define CAY_EACH_25_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_26_(p, r, __VA_ARGS__))
#define CAY_EACH_26_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_27_(p, r, __VA_ARGS__))
#define CAY_EACH_27_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_28_(p, r, __VA_ARGS__))
#define CAY_EACH_28_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_29_(p, r, __VA_ARGS__))
#define CAY_EACH_29_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_30_(p, r, __VA_ARGS__))
#define CAY_EACH_30_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_31_(p, r, __VA_ARGS__))
#define CAY_EACH_31_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_32_(p, r, __VA_ARGS__))
#define CAY_EACH_32_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_33_(p, r, __VA_ARGS__))
#define CAY_EACH_33_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_34_(p, r, __VA_ARGS__))
#define CAY_EACH_34_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_35_(p, r, __VA_ARGS__))
#define CAY_EACH_35_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_36_(p, r, __VA_ARGS__))
#define CAY_EACH_36_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_37_(p, r, __VA_ARGS__))
#define CAY_EACH_37_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_38_(p, r, __VA_ARGS__))
#define CAY_EACH_38_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_39_(p, r, __VA_ARGS__))
#define CAY_EACH_39_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_40_(p, r, __VA_ARGS__))
#define CAY_EACH_40_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_41_(p, r, __VA_ARGS__))
#define CAY_EACH_41_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_42_(p, r, __VA_ARGS__))
#define CAY_EACH_42_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_43_(p, r, __VA_ARGS__))
#define CAY_EACH_43_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_44_(p, r, __VA_ARGS__))
#define CAY_EACH_44_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_45_(p, r, __VA_ARGS__))
#define CAY_EACH_45_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_46_(p, r, __VA_ARGS__))
#define CAY_EACH_46_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_47_(p, r, __VA_ARGS__))
#define CAY_EACH_47_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_48_(p, r, __VA_ARGS__))
#define CAY_EACH_48_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_49_(p, r, __VA_ARGS__))
#define CAY_EACH_49_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_50_(p, r, __VA_ARGS__))
#define CAY_EACH_50_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_51_(p, r, __VA_ARGS__))
#define CAY_EACH_51_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_52_(p, r, __VA_ARGS__))
#define CAY_EACH_52_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_53_(p, r, __VA_ARGS__))
#define CAY_EACH_53_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_54_(p, r, __VA_ARGS__))
#define CAY_EACH_54_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_55_(p, r, __VA_ARGS__))
#define CAY_EACH_55_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_56_(p, r, __VA_ARGS__))
#define CAY_EACH_56_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_57_(p, r, __VA_ARGS__))
#define CAY_EACH_57_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_58_(p, r, __VA_ARGS__))
#define CAY_EACH_58_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_59_(p, r, __VA_ARGS__))
#define CAY_EACH_59_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_60_(p, r, __VA_ARGS__))
#define CAY_EACH_60_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_61_(p, r, __VA_ARGS__))
#define CAY_EACH_61_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_62_(p, r, __VA_ARGS__))
#define CAY_EACH_62_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_63_(p, r, __VA_ARGS__))
#define CAY_EACH_63_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_64_(p, r, __VA_ARGS__))
#define CAY_EACH_64_(p, r, f, ...) CAY_VISIT_(p, r, f) __VA_OPT__(CAY_EACH_65_(p, r, __VA_ARGS__))
#define CAY_EACH_65_(p, r, ...) CAY_STATIC_ASSERT_(0, "CAY_RECORD: " #r " has more than 64 fields");

/* clang-format on */

#endif
