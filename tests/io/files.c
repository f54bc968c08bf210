/* Reading, writing and opening files, and writing a file to a stream. */
#include "harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

constexpr size_t FILE_BYTES = 3'000'001;

static cay_status read_file(const char *path, cay_file_options options, task_probe *probe) {
    assert_ok(cay_file_read(path, &options, record_result, probe, nullptr));
    return await_result(probe);
}

static cay_status write_string(const char *path, const char *text, cay_file_options options) {
    task_probe probe = {};
    assert_ok(cay_file_write(path, text, strlen(text), &options, record_result, &probe, nullptr));
    return await_result(&probe);
}

static void expect_contents(const char *path, cay_file_options options, const char *expected) {
    task_probe probe = {};
    assert_ok(read_file(path, options, &probe));
    assert_non_null(cay_as(cay_buffer, probe.value));
    assert_int_equal(cay_length(probe.value), strlen(expected));
    assert_memory_equal(cay_data(probe.value), expected, strlen(expected));
}

static unsigned get_permissions(const char *path) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & 0777;
}

static void each_write_mode_has_its_effect(void **state) {
    const char *path = get_temporary_path("file");
    assert_ok(write_string(path, "a longer text", (cay_file_options){.permissions = 0640}));
    assert_ok(write_string(path, "hello", (cay_file_options){}));
    assert_ok(write_string(path, " world", (cay_file_options){.mode = CAY_WRITE_APPEND}));
    assert_ok(
        write_string(path, "W", (cay_file_options){.mode = CAY_WRITE_AT_OFFSET, .offset = 6}));
    expect_contents(path, (cay_file_options){}, "hello World");
    expect_contents(path, (cay_file_options){.offset = 6, .length = 3}, "Wor");
    expect_contents(path, (cay_file_options){.offset = 10, .length = 3}, "d");
    assert_status(read_file(path, (cay_file_options){.offset = 11}, &(task_probe){}),
                  CAY_END_OF_STREAM);

    int old_fd = open(path, O_RDONLY);
    char old_text[16] = "";
    assert_ok(write_string(path, "new", (cay_file_options){.mode = CAY_WRITE_REPLACE}));
    assert_int_equal(read(old_fd, old_text, sizeof old_text), 11);
    close(old_fd);
    expect_contents(path, (cay_file_options){}, "new");
    assert_int_equal(get_permissions(path), 0640);
    assert_ok(write_string(path, "", (cay_file_options){}));
    expect_contents(path, (cay_file_options){}, "");
}

static void errors_name_the_path(void **state) {
    task_probe probe = {};
    assert_status(read_file(get_temporary_path("missing"), (cay_file_options){}, &probe),
                  CAY_NOT_FOUND);
    assert_contains(probe.detail, "missing");
    assert_status(read_file(get_temporary_path(""), (cay_file_options){}, &probe), CAY_INVALID);
    assert_int_equal(mkfifo(get_temporary_path("fifo"), 0600), 0);
    assert_status(read_file(get_temporary_path("fifo"), (cay_file_options){}, &probe), CAY_INVALID);
    assert_status(read_file("/dev/zero", (cay_file_options){}, &probe), CAY_INVALID);
    assert_ok(read_file("/dev/zero", (cay_file_options){.length = 10'000}, &probe));
    assert_int_equal(cay_length(probe.value), 10'000);
    assert_status(write_string("/dev/full", "x", (cay_file_options){}), CAY_IO_ERROR);
    assert_status(write_string(get_temporary_path("no/file"), "x", (cay_file_options){}),
                  CAY_NOT_FOUND);
    assert_status(cay_file_read(nullptr, nullptr, record_result, &probe, nullptr), CAY_INVALID);

    cay_task task;
    assert_ok(cay_file_open("/proc/self/stat", nullptr, record_result, &probe, &task));
    assert_ok(cay_cancel(task));
    assert_status(await_result(&probe), CAY_CANCELLED);
}

static void a_directory_confines_its_paths(void **state) {
    assert_int_equal(mkdir(get_temporary_path("root"), 0700), 0);
    write_file(get_temporary_path("outside"), "secret", 6);
    write_file(get_temporary_path("root/inside"), "public", 6);
    assert_int_equal(symlink("../outside", get_temporary_path("root/escape")), 0);
    assert_int_equal(symlink("inside", get_temporary_path("root/alias")), 0);
    cay_file_options options = {.directory = get_temporary_path("root")};
    expect_contents("alias", options, "public");
    const char *escapes[] = {"../outside", "escape", get_temporary_path("outside")};
    for (size_t i = 0; i < 3; i++) {
        assert_status(read_file(escapes[i], options, &(task_probe){}), CAY_INVALID);
        assert_status(write_string(escapes[i], "x", options), CAY_INVALID);
    }
    options.mode = CAY_WRITE_REPLACE;
    assert_status(write_string("../outside", "x", options), CAY_INVALID);
    assert_ok(write_string("inside", "replaced", options));
    expect_contents(get_temporary_path("outside"), (cay_file_options){}, "secret");
}

static cay_resource *open_pattern_file(bool is_cached) {
    char *bytes = malloc(FILE_BYTES);
    fill_pattern(bytes, 0, FILE_BYTES);
    write_file(get_temporary_path("pattern"), bytes, FILE_BYTES);
    free(bytes);
    task_probe probe = {};
    assert_ok(
        cay_file_open(get_temporary_path("pattern"), nullptr, record_result, &probe, nullptr));
    assert_ok(await_result(&probe));
    if (!is_cached) {
        fdatasync(cay_descriptor_number(probe.value));
        posix_fadvise(cay_descriptor_number(probe.value), 0, 0, POSIX_FADV_DONTNEED);
    }
    return probe.value;
}

static void a_file_is_sent_in_order_with_other_writes(void **state) {
    for (int is_cached = 0; is_cached < 2; is_cached++) {
        cay_resource *file = open_pattern_file(is_cached), *connection;
        uint64_t size;
        assert_ok(cay_file_get_size(file, &size));
        assert_int_equal(size, FILE_BYTES);
        stream_probe probe = {};
        cay_stream_options options = probe_options;
        options.write_bound = 200'000;
        int peer = open_pair(&options, &probe);
        char header[10];
        fill_pattern(header, 0, sizeof header);
        assert_ok(cay_stream_write_file(probe.stream, (cay_span){header, sizeof header}, file, 10,
                                        2'000'000));
        write_pattern(probe.stream, 2'000'010, 90);
        assert_ok(cay_stream_write_file(probe.stream, (cay_span){}, file, 2'000'100,
                                        FILE_BYTES - 2'000'100));
        cay_dispose(file);
        assert_status(cay_stream_detach(probe.stream, 0, &connection), CAY_INVALID);
        assert_ok(cay_stream_end(probe.stream));
        expect_pattern(peer, FILE_BYTES);
        expect_text(peer, "");
        assert_int_equal(probe.drain_count, 1);
        close(peer);
        PUMP_UNTIL(probe.close_count);
        assert_ok(probe.status);
    }
}

static void a_short_file_closes_the_stream(void **state) {
    stream_probe probe = {};
    int peer = open_pair(&probe_options, &probe);
    cay_resource *file = open_pattern_file(true);
    assert_status(cay_stream_write_file(probe.stream, (cay_span){}, file, UINT64_MAX, 1),
                  CAY_INVALID);
    assert_ok(cay_stream_write_file(probe.stream, (cay_span){}, file, FILE_BYTES - 5, 6));
    PUMP_UNTIL(probe.close_count);
    assert_status(probe.status, CAY_END_OF_STREAM);
    close(peer);

    /* Closing the stream while a segment is being read leaks no descriptor. */
    peer = open_pair(&probe_options, &probe);
    assert_ok(cay_stream_write_file(probe.stream, (cay_span){}, file, FILE_BYTES, 1));
    assert_ok(cay_stream_close(probe.stream));
    close(peer);
}

static void exit_with_status(cay_status status, void *, void *) { cay_exit(cay_from_int(status)); }

static void read_large_file(void *path) {
    require_ok(cay_file_read(cay_chars(path), nullptr, exit_with_status, nullptr, nullptr));
}

static void a_file_larger_than_the_heap_is_an_error(void **state) {
    cay_dispose(open_pattern_file(true));
    for (int is_lightweight = 0; is_lightweight < 2; is_lightweight++) {
        cay_port reader;
        void *status;
        cay_isolate_options options = {.heap.limit_bytes = 2 << 20, .lightweight = is_lightweight};
        assert_ok(cay_spawn(read_large_file, cay_string_new(get_temporary_path("pattern")),
                            &options, &reader));
        assert_ok(cay_join(reader, TIMEOUT, &status));
        assert_status((cay_status)cay_to_int(status), CAY_NO_MEMORY);
    }
}

int main(void) {
    umask(022);
    const struct CMUnitTest tests[] = {
        attached_test(each_write_mode_has_its_effect),
        attached_test(errors_name_the_path),
        attached_test(a_directory_confines_its_paths),
        attached_test(a_file_is_sent_in_order_with_other_writes),
        attached_test(a_short_file_closes_the_stream),
        attached_test(a_file_larger_than_the_heap_is_an_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
