/* The shared fixtures and assertions of the I/O tests. */
#include "harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static int initial_descriptor_count;

int count_open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    int count = 0;
    while (listing && readdir(listing)) count++;
    if (listing) closedir(listing);
    return count;
}

static int attach_with_loop(void) {
    struct uv_loop_s *loop;
    int fd;
    return cay_attach(NULL) || cay_loop(&loop) || cay_pump_descriptor(&fd);
}

int attach_isolate(void **state) {
    /* libuv keeps a pipe for the process from its first loop on. */
    if (!initial_descriptor_count && (attach_with_loop() || cay_detach())) return -1;
    initial_descriptor_count = count_open_descriptors();
    return attach_with_loop();
}

static char temporary_directory[32];

const char *get_temporary_path(const char *name) {
    static char paths[8][128];
    static unsigned next_index;
    if (!*temporary_directory)
        assert_non_null(mkdtemp(strcpy(temporary_directory, "/tmp/cay-io-XXXXXX")));
    char *path = paths[next_index++ % 8];
    snprintf(path, sizeof *paths, "%s/%s", temporary_directory, name);
    return path;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

int detach_isolate(void **state) {
    assert_ok(cay_detach());
    if (*temporary_directory) nftw(temporary_directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    *temporary_directory = '\0';
    /* A cancelled I/O job closes its descriptors when its system call returns. */
    for (uint64_t deadline = cay_now() + TIMEOUT;
         count_open_descriptors() > initial_descriptor_count && cay_now() < deadline;)
        usleep(1000);
    assert_int_equal(count_open_descriptors(), initial_descriptor_count);
    return 0;
}

/* Also wakes when `extra_fd` is readable. */
static bool pump_or_read(uint64_t deadline, int extra_fd) {
    struct pollfd poll_fds[] = {{.events = POLLIN}, {.fd = extra_fd, .events = POLLIN}};
    assert_ok(cay_pump_descriptor(&poll_fds[0].fd));
    uint64_t now = cay_now(), timeout = cay_pump_timeout();
    if (now >= deadline) return false;
    bool last = timeout >= deadline - now;
    if (last) timeout = deadline - now;
    if (!poll(poll_fds, 2, (int)((timeout + CAY_MS(1) - 1) / CAY_MS(1))) && last) return false;
    assert_ok(cay_pump(CAY_FOREVER));
    return true;
}

bool pump_once(uint64_t deadline) { return pump_or_read(deadline, -1); }

unsigned pump_briefly(void) {
    unsigned pump_count = 0;
    for (uint64_t until = cay_now() + CAY_MS(30); pump_once(until);) pump_count++;
    return pump_count;
}

static size_t on_received(cay_stream stream, const char *bytes, size_t length, void *context) {
    stream_probe *probe = context;
    size_t copied_length = length < sizeof probe->text ? length : sizeof probe->text - 1;
    memcpy(probe->text, bytes, copied_length);
    probe->text[copied_length] = '\0';
    probe->offered_length = length;
    probe->receive_count++;
    size_t used = length > probe->unused_bytes ? length - probe->unused_bytes : 0;
    probe->used_bytes += used;
    return used;
}

static void on_ended(cay_stream stream, void *context) { ((stream_probe *)context)->end_count++; }

static void on_drained(cay_stream stream, void *context) {
    ((stream_probe *)context)->drain_count++;
}

static void on_closed(cay_status status, void *context) {
    ((stream_probe *)context)->close_count++;
    ((stream_probe *)context)->status = status;
    snprintf(((stream_probe *)context)->detail, sizeof(stream_probe){}.detail, "%s",
             cay_error_detail());
}

const cay_stream_options probe_options = {
    .received = on_received, .ended = on_ended, .drained = on_drained, .closed = on_closed};

void open_stream(int fd, const cay_stream_options *options, stream_probe *probe) {
    cay_resource *descriptor;
    assert_ok(cay_descriptor_adopt(fd, &descriptor));
    assert_ok(cay_stream_open(descriptor, options, probe, &probe->stream));
}

int open_pair(const cay_stream_options *options, stream_probe *probe) {
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    open_stream(fds[0], options, probe);
    return fds[1];
}

void record_result(cay_status status, void *value, void *context) {
    task_probe *probe = context;
    *probe = (task_probe){.count = probe->count + 1, .status = status, .value = value};
    if (status) snprintf(probe->detail, sizeof probe->detail, "%s", cay_error_detail());
}

cay_status await_result(task_probe *probe) {
    PUMP_UNTIL(probe->count);
    assert_int_equal(probe->count, 1);
    probe->count = 0;
    return probe->status;
}

void increment_count(void *count) { ++*(int *)count; }

void require_ok(cay_status status) {
    if (status) cay_fail("%s", cay_error_detail());
}

int open_tcp_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(fd >= 0);
    return fd;
}

size_t get_random_below(size_t limit) {
    static unsigned seed = 1;
    return (size_t)rand_r(&seed) % limit;
}

void write_file(const char *path, const void *bytes, size_t length) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, bytes, length), length);
    close(fd);
}

void write_pattern(cay_stream stream, size_t position, size_t length) {
    char *bytes = malloc(length);
    fill_pattern(bytes, position, length);
    assert_ok(cay_stream_write(stream, bytes, length));
    memset(bytes, 0, length);
    free(bytes);
}

void write_text(int fd, const char *text) {
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

void fill_pattern(void *bytes, size_t position, size_t length) {
    for (size_t i = 0; i < length; i++) ((uint8_t *)bytes)[i] = (uint8_t)((position + i) % 251);
}

static size_t read_pumping(int fd, char *bytes, size_t length) {
    uint64_t deadline = cay_now() + TIMEOUT;
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) < 1)
        assert_true(pump_or_read(deadline, fd));
    ssize_t count = read(fd, bytes, length);
    assert_true(count >= 0);
    return (size_t)count;
}

void expect_pattern(int fd, size_t length) {
    static char actual[1 << 16], expected[sizeof actual];
    for (size_t position = 0, count; position < length; position += count) {
        count = read_pumping(fd, actual,
                             length - position < sizeof actual ? length - position : sizeof actual);
        assert_true(count > 0);
        fill_pattern(expected, position, count);
        assert_true(memcmp(actual, expected, count) == 0);
    }
}

void expect_text(int fd, const char *text) {
    char actual[256] = "";
    size_t length = 0, count;
    do length += count = read_pumping(fd, actual + length, sizeof actual - 1 - length);
    while (count && length < strlen(text));
    assert_string_equal(actual, text);
}
