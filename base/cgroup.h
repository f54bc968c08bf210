/* Reads the limits of this process's control groups, version 1 or 2. Any thread. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <cay/base.h>

typedef void cgroup_line_fn(const char *line, void *context);

/* Calls `visit` on each line of the file `file_name` in the process's cgroup and in each visible
 * ancestor, possibly twice. `controller` selects a version 1 hierarchy; NULL selects version 2. */
void cgroup_visit_files(const char *controller, const char *file_name, cgroup_line_fn *visit,
                        void *context);

/* The lowest hard memory limit in either version, in bytes, or UINT64_MAX. */
uint64_t cgroup_get_memory_limit(void);

#endif
