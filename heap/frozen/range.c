/* The bounds of the frozen address range. */
#include "heap/frozen/range.h"

#include "heap/object.h"
#include <cay/frozen.h>

frozen_address_range frozen_range;

bool cay_is_frozen(const void *value) { return is_immediate(value) || is_frozen_object(value); }
