/* A C program gets the C++ runtime only with a plugin, and unwinding still runs its destructors. */
#include <cay/cay.h>
#include <dlfcn.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_plugin_frames_are_unwound(void **) {
    assert_int_equal(cay_attach(nullptr), CAY_OK);
    assert_null(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD));
    void *plugin = dlopen(PLUGIN_PATH, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(plugin);
    int count = 0;
    assert_int_equal(cay_try((cay_callback *)dlsym(plugin, "fail_in_plugin"), &count), CAY_FAILED);
    assert_int_equal(count, 1);
    assert_int_equal(cay_try((cay_callback *)dlsym(plugin, "throw_in_plugin"), &count), CAY_FAILED);
    assert_string_equal(cay_error_detail(), "thrown in the plugin");
    assert_int_equal(count, 2);
    assert_int_equal(cay_detach(), CAY_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_plugin_frames_are_unwound)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
