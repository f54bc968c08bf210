/* Frozen graphs: deeply immutable values that every isolate reads in place.
 *
 * A frozen object is an ordinary value to its readers. It can be stored in mutable objects, used as
 * a key, and sent or offloaded in constant time. It counts toward no heap's limit, only toward the
 * process's, and is freed when no isolate, message or published name refers to any part of its
 * graph. An isolate must get it from cay_freeze, a message or cay_get_published, not from a C
 * variable that another isolate wrote.
 *
 * Storing a reference in it, or changing a frozen container, fails the isolate with CAY_FROZEN.
 * Writing to a plain field or to its bytes faults, as writing to a string literal does. cay_clone
 * returns a mutable shallow copy. */
#ifndef CAY_FROZEN_H
#define CAY_FROZEN_H

#include <cay/status.h>

CAY_BEGIN_DECLS

/* Sets `*frozen` to an immutable copy of all that `value` refers to, with its sharing and cycles.
 * A `value` that is already frozen is returned as it is; frozen objects inside a mutable `value`
 * are copied, so that a new graph never keeps an older one alive. Fails with CAY_UNSENDABLE and the
 * path to a weak reference, weak map, resource or disposed buffer, or with CAY_NO_MEMORY; `*frozen`
 * is then NULL. */
CAY_API CAY_MUST_USE cay_status cay_freeze(const void *value, void **frozen);

/* Whether `value` is a frozen object, NULL or an immediate value. Any thread. */
CAY_API bool cay_is_frozen(const void *value);

/* Binds `name`, for the whole process, to a frozen or immediate value; NULL removes the binding.
 * No reader waits: each keeps the version that it has until it drops it. Bindings last until the
 * last cay_run returns. Fails with CAY_INVALID if `frozen` is mutable, or with CAY_NO_MEMORY. */
CAY_API CAY_MUST_USE cay_status cay_publish(const char *name, const void *frozen);

/* Sets `*frozen` to the value bound to `name`. It takes no lock, so it can be called for every
 * request. Fails with CAY_NOT_FOUND or CAY_NO_MEMORY; `*frozen` is then NULL. */
CAY_API CAY_MUST_USE cay_status cay_get_published(const char *name, void **frozen);

CAY_END_DECLS

#endif
