/* Checks that the process's threads, descriptors and memory do not grow between rounds. */
#include "check.h"

#include <dirent.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

/* A sanitizer keeps freed memory, and shadows all that was ever used. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

enum { RESIDENT_SLACK = 32 * MIB, ALLOCATED_SLACK = 2 * MIB, MAX_QUARANTINE_BYTES = 128 * MIB };

typedef struct resource_usage {
    size_t threads, descriptors, allocated, resident;
} resource_usage;

static size_t count_directory_entries(const char *path) {
    DIR *directory = opendir(path);
    EXPECT(directory);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static bool is_asleep(const char *thread) {
    char path[300], status[128] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    const char *name_end = fgets(status, sizeof status, file) ? strrchr(status, ')') : NULL;
    fclose(file);
    return name_end && strncmp(name_end, ") S", 3) == 0;
}

static size_t count_running_threads(void) {
    DIR *directory = opendir("/proc/self/task");
    EXPECT(directory);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.' && !is_asleep(entry->d_name);
    closedir(directory);
    return count;
}

bool are_other_threads_asleep(void) { return count_running_threads() == 1; }

/* CAY_DEBUG=stress keeps a bounded number of freed blocks resident and protected, to detect stale
 * pointers into them. */
static size_t measure_quarantined_bytes(void) {
    const char *debug = getenv("CAY_DEBUG");
    if (!debug || !strstr(debug, "stress")) return 0;
    FILE *file = fopen("/proc/self/smaps", "re");
    EXPECT(file);
    size_t bytes = 0;
    bool is_protected = false;
    for (char line[512]; fgets(line, sizeof line, file);) {
        if (strstr(line, " ---p ")) is_protected = true;
        if (!is_protected || strncmp(line, "Rss:", strlen("Rss:")) != 0) continue;
        bytes += strtoull(line + strlen("Rss:"), NULL, 10) * KIB;
        is_protected = false;
    }
    fclose(file);
    return min_size(bytes, MAX_QUARANTINE_BYTES);
}

static resource_usage measure_usage(void) {
    resource_usage now = {count_directory_entries("/proc/self/task"),
                          count_directory_entries("/proc/self/fd"), 0, 0};
    if (__sanitizer_get_current_allocated_bytes) {
        now.allocated = __sanitizer_get_current_allocated_bytes();
        return now;
    }
    malloc_trim(0);
    struct mallinfo2 arenas = mallinfo2();
    now.allocated = arenas.uordblks + arenas.hblkhd;
    EXPECT(uv_resident_set_memory(&now.resident) == 0);
    now.resident -= min_size(now.resident, measure_quarantined_bytes());
    return now;
}

static void expect_no_growth(const char *name, size_t first, size_t now, size_t slack) {
    if (now > first + slack) report_mismatch("%s grew from %zu to %zu", name, first, now);
}

/* malloc_trim does not trim the top of a thread's arena, into which freed small chunks merge. */
void configure_malloc(void) {
    mallopt(M_MXFAST, 0);
    mallopt(M_TRIM_THRESHOLD, (int)(256 * KIB));
}

static resource_usage first, latest;
static size_t max_resident;

void stress_check_resource_usage(void) {
    if (!first.threads) {
        /* libuv keeps a pipe for the process from its first loop on. */
        uv_loop_t loop;
        EXPECT(uv_loop_init(&loop) == 0 && uv_loop_close(&loop) == 0);
        first = measure_usage();
    }
    resource_usage now = measure_usage();
    /* A thread that has been joined may stay listed for a moment. */
    for (int tries = 5000; now.threads > first.threads && tries--; now = measure_usage())
        usleep(1000);
    expect_no_growth("the number of threads", first.threads, now.threads, 0);
    expect_no_growth("the number of descriptors", first.descriptors, now.descriptors, 0);
    expect_no_growth("memory from malloc", first.allocated, now.allocated, ALLOCATED_SLACK);
    expect_no_growth("resident memory", first.resident, now.resident, RESIDENT_SLACK);
    latest = now;
    if (now.resident > max_resident) max_resident = now.resident;
}

void resource_usage_print_latest(FILE *to) {
    fprintf(to, "threads %zu, descriptors %zu, malloc %zu KiB", latest.threads, latest.descriptors,
            latest.allocated / KIB);
    if (latest.resident) fprintf(to, ", RSS %zu KiB", latest.resident / KIB);
    fputc('\n', to);
}

void resource_usage_print_summary(FILE *to) {
    fprintf(to, "flat from the first round to the last: threads %zu to %zu, descriptors %zu to %zu",
            first.threads, latest.threads, first.descriptors, latest.descriptors);
    fprintf(to, ",\n    malloc %zu to %zu KiB", first.allocated / KIB, latest.allocated / KIB);
    if (max_resident)
        fprintf(to, ", RSS %zu to %zu KiB (at most %zu)", first.resident / KIB,
                latest.resident / KIB, max_resident / KIB);
    fputc('\n', to);
}
