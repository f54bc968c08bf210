/* Locates the process's cgroup directories through /proc, and reads their files. */
#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 1024 };

typedef struct cgroup_query {
    const char *controller, *file_name;
    cgroup_line_fn *visit;
    void *context;
    char group_path[LINE_BYTES]; /* within its hierarchy; empty until found */
} cgroup_query;

/* Returns whether the file could be opened. Skips lines that do not fit LINE_BYTES. */
static bool visit_lines(const char *path, cgroup_line_fn *visit, void *context) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char line[LINE_BYTES];
    for (bool is_line_start = true; fgets(line, sizeof line, file);) {
        size_t length = strcspn(line, "\n");
        bool is_line_end = length < sizeof line - 1;
        line[length] = '\0';
        if (is_line_start && is_line_end) visit(line, context);
        is_line_start = is_line_end;
    }
    (void)fclose(file);
    return true;
}

/* Whether the comma-separated `list`, which ends at a colon or NUL, contains `word`. */
static bool list_contains(const char *list, const char *word) {
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",:");
        if (length == strlen(word) && !strncmp(list, word, length)) return true;
        if (list[length] != ',') return false;
    }
}

/* A line of /proc/self/cgroup is "ID:CONTROLLERS:PATH". Version 2 lists no controllers. */
static void parse_membership(const char *line, void *context) {
    cgroup_query *query = context;
    const char *controllers = strchr(line, ':');
    const char *path = controllers ? strchr(++controllers, ':') : nullptr;
    if (path && list_contains(controllers, query->controller ? query->controller : ""))
        (void)snprintf(query->group_path, sizeof query->group_path, "%s", path + 1);
}

/* Returns whether the group itself has the file. */
static bool visit_ancestors(const cgroup_query *query, const char *mount_point, const char *group) {
    bool has_file = false;
    size_t group_length = strcmp(group, "/") ? strlen(group) : 0;
    for (const char *end = group + group_length; end;
         end = memrchr(group, '/', (size_t)(end - group))) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s%.*s/%s", mount_point, (int)(end - group), group,
                       query->file_name);
        has_file |= visit_lines(path, query->visit, query->context) && end == group + group_length;
    }
    return has_file;
}

/* A line of /proc/self/mountinfo is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS".
 * In a container without a cgroup namespace, ROOT is a prefix of the group's path. */
static void parse_mount(const char *line, void *context) {
    const cgroup_query *query = context;
    const char *filesystem = strstr(line, query->controller ? " - cgroup " : " - cgroup2 ");
    if (!filesystem) return;
    if (query->controller && !list_contains(strrchr(filesystem, ' ') + 1, query->controller))
        return;
    char root[LINE_BYTES], mount_point[LINE_BYTES];
    if (sscanf(line, "%*s %*s %*s %1023s %1023s", root, mount_point) != 2) return;
    size_t root_length = strcmp(root, "/") ? strlen(root) : 0;
    if (strncmp(query->group_path, root, root_length) != 0) return;
    const char *group = query->group_path + root_length;
    if (!*group || *group == '/') visit_ancestors(query, mount_point, group);
}

/* The mount table can be long, so it is read only if the conventional mount point does not serve.
 */
void cgroup_visit_files(const char *controller, const char *file_name, cgroup_line_fn *visit,
                        void *context) {
    cgroup_query query = {controller, file_name, visit, context, ""};
    visit_lines("/proc/self/cgroup", parse_membership, &query);
    if (!*query.group_path) return;
    char mount_point[64];
    (void)snprintf(mount_point, sizeof mount_point, "/sys/fs/cgroup%s%s", controller ? "/" : "",
                   controller ? controller : "");
    if (!visit_ancestors(&query, mount_point, query.group_path))
        visit_lines("/proc/self/mountinfo", parse_mount, &query);
}

/* "max" parses as 0, and means no limit. */
static void lower_limit(const char *line, void *context) {
    uint64_t *limit_bytes = context, bytes = strtoull(line, nullptr, 10);
    if (bytes && bytes < *limit_bytes) *limit_bytes = bytes;
}

/* In version 1 this statistic also covers ancestors that a container cannot see. */
static void parse_memory_stat(const char *line, void *context) {
    static const char key[] = "hierarchical_memory_limit ";
    if (!strncmp(line, key, strlen(key))) lower_limit(line + strlen(key), context);
}

uint64_t cgroup_get_memory_limit(void) {
    uint64_t limit_bytes = UINT64_MAX;
    cgroup_visit_files(nullptr, "memory.max", lower_limit, &limit_bytes);
    cgroup_visit_files("memory", "memory.limit_in_bytes", lower_limit, &limit_bytes);
    cgroup_visit_files("memory", "memory.stat", parse_memory_stat, &limit_bytes);
    return limit_bytes;
}
