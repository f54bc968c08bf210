/* The libFuzzer target. Each input is decoded from memory, loaded as a file, and loaded after a
 * valid file header. A value that decodes must be well typed and survive a round trip. */
#include "tests/cbor/graphs.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char FILE_HEADER[] = {'\xd9', '\xd9', '\xf7', '\x83', '\x63', 'c', 'a', 'y', 1};

static int file_fd;
static char file_path[32];

static void require(bool condition) {
    if (!condition) abort();
}

static cay_status load_input(size_t header_size, const uint8_t *data, size_t size, void **value) {
    struct iovec parts[] = {{(void *)FILE_HEADER, header_size}, {(void *)data, size}};
    require(!ftruncate(file_fd, 0) && pwritev(file_fd, parts, 2, 0) >= 0);
    cay_cbor_options limits = get_node_options(4096, 256);
    cay_status status = cay_cbor_load(file_path, &limits, value);
    require(status == CAY_OK || status == CAY_INVALID);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!*file_path) {
        require(!cay_attach(&(cay_attach_options){.run.main.heap.no_helpers = true}));
        file_fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(file_path, sizeof file_path, "/proc/self/fd/%d", file_fd);
    }
    cay_cbor_options limits = get_node_options(4096, 256), defaults = get_node_options(0, 0);
    void *value, *copy;
    if (!load_input(0, data, size, &copy)) require(is_well_typed(copy));
    cay_status status = cay_cbor_decode(data, size, &limits, &value);
    require(status == CAY_OK || status == CAY_INVALID);
    bool is_loaded = !load_input(sizeof FILE_HEADER, data, size, &copy);
    if (status) return 0;
    require(is_well_typed(value));
    require(is_loaded ? are_isomorphic(value, copy) : size + sizeof FILE_HEADER > limits.max_bytes);

    cay_bytes *encoding;
    require(!cay_cbor_encode(value, &defaults, &encoding));
    size_t length = cay_length(encoding);
    require(!cay_cbor_decode(cay_data(encoding), length, &defaults, &copy));
    require(are_isomorphic(value, copy));
    /* No proper prefix of a value is a value. */
    require(cay_cbor_decode(cay_data(encoding), size % length, &defaults, &copy) == CAY_INVALID);
    return 0;
}
