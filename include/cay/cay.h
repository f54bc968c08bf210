/* Cay: isolates for C. Each isolate owns a private garbage-collected heap and communicates by
 * copying messages. This header includes the whole core API. */
#ifndef CAY_CAY_H
#define CAY_CAY_H

#include <cay/base.h>
#include <cay/builtins.h>
#include <cay/call.h>
#include <cay/data.h>
#include <cay/failure.h>
#include <cay/file.h>
#include <cay/filter.h>
#include <cay/frozen.h>
#include <cay/host.h>
#include <cay/inspect.h>
#include <cay/io.h>
#include <cay/isolate.h>
#include <cay/memory.h>
#include <cay/named.h>
#include <cay/numbers.h>
#include <cay/object.h>
#include <cay/offload.h>
#include <cay/parallel.h>
#include <cay/port.h>
#include <cay/process.h>
#include <cay/proxy.h>
#include <cay/resource.h>
#include <cay/status.h>
#include <cay/supervise.h>
#include <cay/task.h>
#include <cay/weak.h>

/* Last, as it wraps functions that those declare. */
#include <cay/detail/not_text.h>

#endif
