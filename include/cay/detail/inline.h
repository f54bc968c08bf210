/* The inline fast paths of allocation and the write barrier, and the object header layout. None of
 * it is API, but all of it is compiled into callers, so a change here changes the ABI. */
#ifndef CAY_INLINE_H
#define CAY_INLINE_H

#include <cay/base.h>
#include <cay/detail/preprocessor.h>

CAY_BEGIN_DECLS

/* An object is one header word, then its references, then its plain data. Pointers to it point
 * just past the header, so one past its end is never the pointer to its neighbour.
 *
 *   bits  0-2   shape          bits 28-63  arrays, bytes and strings: the length
 *   bits  3-4   the collector              records: type (16), words (10), references (10)
 *   bits  5-27  identity hash */
enum {
    CAY_SHAPE_RECORD_ = 1,
    CAY_SHAPE_SPECIAL_ = 2, /* a record that the collector or a send treats specially */
    CAY_SHAPE_ARRAY_ = 3,
    CAY_SHAPE_BYTES_ = 4,
    CAY_SHAPE_STRING_ = 5,
    CAY_SHAPE_MASK_ = 7,
    CAY_LENGTH_SHIFT_ = 28,
    CAY_TYPE_SHIFT_ = 48,
    CAY_INLINE_BYTES_ = 4096 /* the limit on an inline allocation */
};

typedef struct cay_mutator_ {
    char *top, *limit; /* the bump allocation buffer; both NULL outside an isolate */
    /* A store to a slot in this address range needs no write barrier. */
    uintptr_t barrier_free_start, barrier_free_bytes;
} cay_mutator_;

CAY_API extern __thread cay_mutator_ cay_current_ __attribute__((tls_model("initial-exec")));

typedef uint64_t __attribute__((may_alias)) cay_word_;

CAY_API char *cay_allocate_slow_(size_t bytes, bool may_fail);
CAY_API void *cay_sequence_new_(unsigned shape, size_t length, bool may_fail);
CAY_API void cay_store_slow_(void **slot, void *value);

static inline uint64_t cay_header_(const void *object) { return ((const cay_word_ *)object)[-1]; }

static inline unsigned cay_shape_(const void *object) {
    return (unsigned)(cay_header_(object) & CAY_SHAPE_MASK_);
}

/* Leaves the payload uninitialised. */
static inline void *cay_allocate_(uint64_t header, size_t payload_bytes, bool may_fail) {
    size_t bytes = (payload_bytes + 15) & ~(size_t)7;
    char *memory = cay_current_.top;
    if (CAY_LIKELY_((uintptr_t)memory + bytes <= (uintptr_t)cay_current_.limit)) {
        cay_current_.top = memory + bytes;
    } else {
        memory = cay_allocate_slow_(bytes, may_fail);
        if (may_fail && !memory) return NULL;
    }
    /* Opaque to the optimiser, which would keep `memory`: also a root of the preceding object. */
    void *object = memory + sizeof header;
    __asm__("" : "+r"(object));
    ((cay_word_ *)object)[-1] = header;
    return object;
}

static inline void *cay_allocate_zeroed_(uint64_t header, size_t payload_bytes, bool may_fail) {
    void *object = cay_allocate_(header, payload_bytes, may_fail);
    /* Beyond a few stores, libc is faster than the string instruction that gcc would choose. */
    if (!__builtin_constant_p(payload_bytes) || payload_bytes > 128)
        __asm__("" : "+r"(payload_bytes));
    if (!may_fail || object) __builtin_memset(object, 0, payload_bytes);
    return object;
}

/* The release pairs with the acquire with which a marker loads the slot. */
static inline void cay_store_(void *const *address, void *value) {
    void **slot = (void **)(uintptr_t)address;
    if (CAY_LIKELY_((uintptr_t)slot - cay_current_.barrier_free_start <
                    cay_current_.barrier_free_bytes))
        __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    else
        cay_store_slow_(slot, value);
}

static inline void *cay_unqualify_(const void *object) { return (void *)(uintptr_t)object; }

/* An escaped address rules out a tail call, which would pop the cell. GCC's AddressSanitizer
 * would poison an addressable cell at scope exit. */
#if defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
#define CAY_ESCAPE_CELL_(cell) (void)(cell)
#else
#define CAY_ESCAPE_CELL_(cell) __asm__ volatile("" : : "r"(&(cell)), "m"(cell))
#endif

/* CAY_HELD_(object) is the object as a `void *`, and keeps it a root until the calling function
 * returns or evaluates that expression again. Any accessor that returns an indexable pointer must
 * use it, as an optimiser may keep only a derived pointer far outside the object.
 *
 * It stores the object in a stack cell. No expression can declare a variable that outlives it, so
 * the cell is one whose stack slot the compiler never reuses: GCC emits no end-of-scope clobber for
 * a volatile variable, and clang no lifetime markers for one whose declaration is jumped over.
 * tests/compile/offset_loops.py checks both. */
#define CAY_HELD_(object) CAY_HELD_WITH_(object, CAY_COUNTER_)
#define CAY_HELD_WITH_(object, counter)                                                            \
    CAY_HELD_AS_(object, CAY_UNIQUE_(cay_held_, counter), CAY_UNIQUE_(cay_cell_, counter))
/* NOLINTBEGIN(bugprone-macro-parentheses): `held` and `cell` are declared here */
#define CAY_HELD_AS_(object, held, cell)                                                           \
    __extension__({                                                                                \
        const void *held = (object);                                                               \
        switch (0) {                                                                               \
            const void *volatile cell;                                                             \
        default: cell = held; CAY_ESCAPE_CELL_(cell);                                              \
        }                                                                                          \
        cay_unqualify_(held);                                                                      \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

CAY_END_DECLS

#endif
