// C++ code that plugin_host.c loads after libcay.
#include <cay/cay.h>

#include <stdexcept>

namespace {

struct exit_counter {
    int *count;
    ~exit_counter() { ++*count; }
};

} // namespace

extern "C" void fail_in_plugin(void *destructor_count) {
    [[maybe_unused]] exit_counter local{static_cast<int *>(destructor_count)};
    cay_fail("failed in the plugin");
}

extern "C" void throw_in_plugin(void *destructor_count) {
    [[maybe_unused]] exit_counter local{static_cast<int *>(destructor_count)};
    throw std::runtime_error("thrown in the plugin");
}
