/* A container's caps, as cgroups report them. The files are mocked, so nothing enforces the
 * cap: the test is that the process never grows to where the kernel would have killed it. */
#include "tests/isolate/scenario.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define CAP_BYTES ((size_t)128 << 20)

typedef struct mock_file {
    const char *path, *text;
} mock_file;

/* The tightest caps are a parent's. */
static const mock_file version_2[] = {{"/proc/self/cgroup", "1:cpu:/old\n0::/pod/box\n"},
                                      {"/sys/fs/cgroup/pod/box/memory.max", "max\n"},
                                      {"/sys/fs/cgroup/pod/memory.max", "134217728\n"},
                                      {"/sys/fs/cgroup/memory.max", "1073741824\n"},
                                      {"/sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"},
                                      {"/sys/fs/cgroup/pod/cpu.max", "150000 100000\n"},
                                      {}};

/* A nested group in a container without a cgroup namespace, at an unusual mount point. */
static const mock_file version_1[] = {
    {"/proc/self/cgroup", "5:cpu:/\n4:blkio,memory:/docker/id/service/worker\n"},
    {"/proc/self/mountinfo",
     "40 36 0:36 /docker/id /mnt/memory rw - cgroup cgroup rw,blkio,memory\n"},
    {"/mnt/memory/service/worker/memory.limit_in_bytes", "9223372036854771712\n"},
    {"/mnt/memory/service/memory.limit_in_bytes", "134217728\n"},
    {"/mnt/memory/memory.limit_in_bytes", "1073741824\n"},
    {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "75000\n"},
    {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n"},
    {}};

/* The cap is on an ancestor that the container cannot see. */
static const mock_file hidden_parent[] = {
    {"/proc/self/cgroup", "4:memory:/\n"},
    {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
    {"/sys/fs/cgroup/memory/memory.stat", "cache 0\nhierarchical_memory_limit 134217728\n"},
    {}};

static const mock_file *files = version_2;

FILE *__real_fopen(const char *path, const char *mode);
FILE *__wrap_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode) {
    for (const mock_file *file = files; file->path; file++)
        if (strcmp(path, file->path) == 0)
            return fmemopen((char *)file->text, strlen(file->text), "r");
    return strstr(path, "cgroup") ? nullptr : __real_fopen(path, mode);
}

static size_t get_peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss * 1024;
}

/* Keeps a third of the cap alive, and replaces all of it many times over. */
static void replace_live_set(void *unused) {
    enum { LENGTH = 1000, SLOTS = CAP_BYTES / 3 / LENGTH, TURNOVERS = 10 };
    cay_array *live_set = cay_array_new(SLOTS);
    for (size_t i = 0; i < (size_t)TURNOVERS * SLOTS; i++)
        cay_array_set(live_set, i % SLOTS, cay_bytes_new(LENGTH));
}

SCENARIO(a_heap_stays_under_the_cap, "") {
    CHECK(cay_stats().limit_bytes == CAP_BYTES / 2);
    OK(cay_join(spawn_isolate(replace_live_set, NULL), CAY_FOREVER, NULL));
    CHECK(cay_join(spawn_isolate(exhaust_memory, NULL), CAY_FOREVER, NULL) == CAY_NO_MEMORY);
    CHECK(get_peak_resident_bytes() > CAP_BYTES / 3 && get_peak_resident_bytes() < CAP_BYTES);
}

SCENARIO(three_growing_heaps_stay_under_the_cap, "") {
    CHECK(cay_get_process_stats().system_bytes == CAP_BYTES);
    cay_port growing[3];
    for (size_t i = 0; i < 3; i++) growing[i] = spawn_isolate(exhaust_memory, NULL);
    for (size_t i = 0; i < 3; i++) CHECK(cay_join(growing[i], CAY_FOREVER, NULL) == CAY_NO_MEMORY);
    CHECK(get_peak_resident_bytes() < CAP_BYTES);
}

static void *run_exclusively(void *unused) {
    static atomic_int working;
    CHECK(++working == 1);
    usleep(20000);
    working--;
    return NULL;
}

SCENARIO(a_quota_of_one_and_a_half_cores_gives_one_worker, "jjjj") {
    for (int i = 0; i < 4; i++)
        OK(cay_offload(run_exclusively, NULL, check_completion, EXPECT(CAY_OK, 'j')));
}

int main(int argc, char **argv) {
    if (argc > 1) {
        files = strcmp(argv[1], "version_1") == 0 ? version_1 : hidden_parent;
        cmocka_set_skip_filter(files == version_1 ? "a_heap_*" : "a_*");
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_heap_stays_under_the_cap),
        cmocka_unit_test(three_growing_heaps_stay_under_the_cap),
        cmocka_unit_test(a_quota_of_one_and_a_half_cores_gives_one_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
