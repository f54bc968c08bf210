/* Saving and loading: the version 1 format, atomic replacement, and damaged files. */
#include "tests/cbor/graphs.h"
#include "tests/isolate/scenario.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define HEADER "d9d9f7 83 'cay' "

static char directory[] = "/tmp/cay-cbor-XXXXXX";
static cay_cbor_options options;

static void write_file(const char *path, const void *data, size_t size) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK(write(fd, data, size) == (ssize_t)size);
    close(fd);
}

static cay_bytes *read_file(const char *path) {
    char contents[4096];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, contents, sizeof contents);
    close(fd);
    return cay_bytes_from(contents, CHECK(size >= 0) ? (size_t)size : 0);
}

static void *load(const char *path) {
    void *value;
    OK(cay_cbor_load(path, &options, &value));
    return value;
}

/* The value in version1.cbor. Neither may change: every later release must read that file. */
static node *make_version_1_value(void) {
    node *root = cay_new(node);
    cay_set(root, next, root);
    cay_set(root, name, cay_string_new("naïve"));
    root->flag = true;
    root->i8 = INT8_MIN;
    root->u16 = UINT16_MAX;
    root->i32 = -70000;
    root->i64 = INT64_MIN;
    root->u64 = UINT64_MAX;
    root->f32 = 0.25F;
    root->f64 = -1e300;
    cay_map *map = cay_map_new();
    cay_map_set(map, root->name, cay_from_double(0.1));
    cay_set(root, any, map);
    cay_list *list = cay_list_new();
    cay_list_push(list, cay_from_bool(false));
    cay_list_push(list, cay_from_double(8.5));
    cay_list_push(list, cay_from_int(-1000));
    cay_buffer *frozen_buffer = cay_buffer_new(2);
    cay_buffer_freeze(frozen_buffer);
    void *elements[] = {list,          cay_bytes_from("\1\2", 2), cay_string_new("\xff"),
                        frozen_buffer, cay_buffer_new(1),         NULL};
    cay_set(root, array, cay_array_new(sizeof elements / sizeof *elements));
    for (size_t i = 0; i < cay_length(root->array); i++) cay_array_set(root->array, i, elements[i]);
    return root;
}

SCENARIO(a_version_1_file_loads_and_is_saved_unchanged, "") {
    CHECK(are_isomorphic(load(VERSION_1_FILE), make_version_1_value()));
    OK(cay_cbor_save("state", make_version_1_value(), nullptr));
    CHECK(are_isomorphic(read_file("state"), read_file(VERSION_1_FILE)));
}

static void check_load_error(const char *path, cay_cbor_options limits, const char *detail) {
    void *value;
    CHECK(cay_cbor_load(path, &limits, &value) == CAY_INVALID && !value && DETAIL_HAS(detail));
}

static void check_contents_rejected(const char *notation, const char *detail) {
    const cay_bytes *contents = parse_hex(notation);
    write_file("state", cay_data(contents), cay_length(contents));
    check_load_error("state", options, detail);
}

SCENARIO(a_damaged_foreign_or_oversized_file_is_rejected, "") {
    const cay_bytes *contents = read_file(VERSION_1_FILE);
    for (size_t size = 0; size < cay_length(contents); size++) {
        write_file("state", cay_data(contents), size);
        check_load_error("state", options, "truncated");
        DETAIL_HAS("cay_cbor_load: state: offset ");
    }
    check_contents_rejected("7b 7d", "offset 0: it is not a Cay file");
    check_contents_rejected("d9d9f7 a0", "offset 3: it is not a Cay file");
    check_contents_rejected(HEADER "02 00", "offset 8: expected version 1, found 2");
    check_contents_rejected(HEADER "01 00 00", "offset 10: 1 bytes after the end");
    check_load_error(VERSION_1_FILE, (cay_cbor_options){}, "the type node is not allowed");
    CHECK(!truncate("state", (off_t)4 << 30));
    check_load_error("state", options, "offset 1073741824: the file is larger than max_bytes");
    check_load_error("/dev/zero", get_node_options(9999, 0), "offset 9999: the file is larger");
    void *value;
    CHECK(cay_cbor_load("missing", nullptr, &value) == CAY_NOT_FOUND);
    CHECK(cay_cbor_load(".", nullptr, &value) == CAY_IO_ERROR);
}

SCENARIO(saving_keeps_permissions_and_links, "") {
    struct stat attributes;
    CHECK(!mkdir("links", 0700) && !symlink("../target", "links/state"));
    mode_t old_mask = umask(022);
    OK(cay_cbor_save("links/state", cay_from_int(1), nullptr));
    umask(old_mask);
    CHECK(!stat("target", &attributes) && (attributes.st_mode & 0777) == 0644);
    CHECK(!chmod("target", 0640));
    OK(cay_cbor_save("links/state", cay_from_int(2), nullptr));
    CHECK(!stat("target", &attributes) && (attributes.st_mode & 0777) == 0640);
    CHECK(load("target") == cay_from_int(2));
    CHECK(cay_cbor_save("links", nullptr, nullptr) == CAY_INVALID);
    CHECK(cay_cbor_save("missing/state", nullptr, nullptr) == CAY_NOT_FOUND);
    CHECK(!unlink("links/state") && !rmdir("links") && !unlink("target"));
}

/* RLIMIT_FSIZE fails a write part of the way through, as a full disk does. If SIGXFSZ is not
 * ignored, it also ends the process there. */
static void save_beyond_file_size_limit(void *unused) {
    struct rlimit old_limit;
    getrlimit(RLIMIT_FSIZE, &old_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, old_limit.rlim_max});
    cay_status status = cay_cbor_save("state", cay_bytes_new(20000), nullptr);
    setrlimit(RLIMIT_FSIZE, &old_limit);
    CHECK(status == CAY_IO_ERROR && DETAIL_HAS("cannot write"));
}

SCENARIO(a_failed_save_leaves_the_old_file, "") {
    OK(cay_cbor_save("state", cay_from_int(1), nullptr));
    int entry_count = count_directory_entries(".");
    signal(SIGXFSZ, SIG_IGN);
    save_beyond_file_size_limit(nullptr);
    signal(SIGXFSZ, SIG_DFL);
    CHECK(cay_cbor_save("state", cay_weak_map_new(), nullptr) == CAY_UNSENDABLE);
    CHECK(load("state") == cay_from_int(1) && count_directory_entries(".") == entry_count);
}

/* Runs first, so that the process has no other thread when it forks. */
static void a_crash_leaves_the_old_file(void **state) {
    write_file("state", "old", 3);
    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){});
        signal(SIGXFSZ, SIG_DFL);
        _exit((int)cay_run(save_beyond_file_size_limit, nullptr, nullptr));
    }
    int wait_status;
    struct stat attributes;
    assert_int_equal(waitpid(child, &wait_status, 0), child);
    assert_true(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGXFSZ);
    assert_true(!stat("state", &attributes) && attributes.st_size == 3);
}

enum { LARGE_LENGTH = 400000 };

static void load_large_file(void *unused) {
    void *value;
    CHECK(cay_cbor_load("state", nullptr, &value) == CAY_NO_MEMORY);
    if (!OK(cay_cbor_load_frozen("state", nullptr, &value))) return;
    CHECK(cay_is_frozen(value) && cay_length(value) == LARGE_LENGTH);
}

SCENARIO(a_frozen_load_takes_none_of_the_callers_heap, "") {
    OK(cay_cbor_save("state", cay_array_new(LARGE_LENGTH), nullptr));
    cay_isolate_options small = {.heap.limit_bytes = 1 << 20};
    OK(cay_join(spawn_isolate_with(load_large_file, nullptr, small), TIMEOUT, nullptr));

    node *root = make_version_1_value();
    cay_set(root, array, NULL);
    void *frozen;
    OK(cay_cbor_save("state", root, nullptr));
    OK(cay_cbor_load_frozen("state", &options, &frozen));
    OK(cay_cbor_save("state", frozen, nullptr));
    CHECK(cay_is_frozen(frozen) && are_isomorphic(load("state"), root));
    CHECK(cay_cbor_load_frozen("state", nullptr, &frozen) == CAY_INVALID && !frozen);
    DETAIL_HAS("cay_cbor_load_frozen: state: offset 14: the type node is not allowed");
}

static int enter_directory(void **state) { return !mkdtemp(directory) || chdir(directory); }

static int remove_file(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

static int remove_directory(void **state) {
    return nftw(directory, remove_file, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void) {
    options = get_node_options(0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_leaves_the_old_file),
        cmocka_unit_test(a_version_1_file_loads_and_is_saved_unchanged),
        cmocka_unit_test(a_damaged_foreign_or_oversized_file_is_rejected),
        cmocka_unit_test(saving_keeps_permissions_and_links),
        cmocka_unit_test(a_failed_save_leaves_the_old_file),
        cmocka_unit_test(a_frozen_load_takes_none_of_the_callers_heap),
    };
    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
