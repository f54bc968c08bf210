/* The frozen graphs of a cay_inspection. */
#ifndef RUNTIME_DIAGNOSTICS_INSPECT_FROZEN_H
#define RUNTIME_DIAGNOSTICS_INSPECT_FROZEN_H

#include <cay/inspect.h>

/* The description of the isolate that owns a heap, or nullptr if it was not listed. */
typedef cay_isolate_info *isolate_finder(void *context, const void *owner);

/* Sets the inspection's `frozen`, which is one block for `free`, and each holder's `frozen_bytes`.
 * Returns false if memory is short. */
[[nodiscard]] bool inspect_frozen(cay_inspection *, isolate_finder *, void *context);

#endif
