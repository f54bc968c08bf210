// An exception that leaves a callback fails that isolate or job, with what() as the detail.
#include <exception>
#include <ios>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tests/cpp/scenario.hpp"

namespace {

[[noreturn, gnu::noinline]] void throw_error(void *) { throw std::runtime_error("bad input"); }

void expect_detail(std::string_view expected, cay_callback *body) {
    CHECK(cay_try(body, nullptr) == CAY_FAILED);
    CHECK(std::string_view(cay_error_detail()).starts_with(expected));
    CHECK(std::uncaught_exceptions() == 0);
    CHECK(!std::current_exception());
}

struct first_base {
    virtual ~first_base() = default;
    long padding = 0;
};
struct with_two_bases : first_base, std::logic_error {
    with_two_bases() : std::logic_error("two bases") {}
};
struct with_virtual_base : first_base, virtual std::exception {
    [[nodiscard]] const char *what() const noexcept override { return "virtual base"; }
};

SCENARIO(test_detail_describes_any_exception, "") {
    expect_detail("bad input", throw_error);
    expect_detail("two bases", [](void *) { throw with_two_bases(); });
    expect_detail("virtual base", [](void *) { throw with_virtual_base(); });
    expect_detail("stream", [](void *) { throw std::ios::failure("stream"); });
    expect_detail("stored", [](void *) {
        std::rethrow_exception(std::make_exception_ptr(std::range_error("stored")));
    });
    expect_detail("bad input", [](void *) {
        try {
            throw_error(nullptr);
        } catch (...) {
            throw;
        }
    });
    expect_detail("uncaught C++ exception of type int", [](void *) { throw 7; });
    expect_detail("uncaught C++ exception of type (anonymous namespace)::first_base",
                  [](void *) { throw first_base(); });
}

SCENARIO(test_exception_object_is_destroyed_once, "e") {
    struct logged_error : std::exception {
        logged_error() = default;
        logged_error(const logged_error &) = default;
        ~logged_error() override { log_event('e'); }
    };
    expect_detail("std::exception", [](void *) { throw logged_error(); });
}

SCENARIO(test_clean_up_sees_its_stack_context, "ab") {
    expect_detail("bad input", [](void *) {
        event_on_exit local('b');
        std::string text(100, 'a');
        OK(cay_defer([](void *context) { log_event(static_cast<std::string *>(context)->at(99)); },
                     &text));
        cay_hold_failure();
        throw_error(nullptr);
    });
}

SCENARIO(test_exception_fails_only_its_job, "fo") {
    auto fail_job = [](void *) -> void * { throw_error(nullptr); };
    auto start_next_job = [](cay_status status, void *, void *) {
        CHECK(status == CAY_FAILED);
        DETAIL_HAS("bad input");
        log_event('f');
        OK(cay_offload([](void *message) { return message; }, nullptr, check_completion,
                       EXPECT(CAY_OK, 'o')));
    };
    OK(cay_offload(fail_job, nullptr, start_next_job, nullptr));
}

void expect_isolate_failure(cay_entry *entry) {
    CHECK(cay_join(spawn_isolate(entry, nullptr), TIMEOUT, nullptr) == CAY_FAILED);
    DETAIL_HAS("bad input");
}

SCENARIO(test_exception_in_any_callback_fails_isolate, "xd") {
    expect_isolate_failure(throw_error);
    expect_isolate_failure([](void *) { OK(cay_after(0, throw_error, nullptr, nullptr)); });
    expect_isolate_failure([](void *) {
        OK(cay_listen(cay_self(), [](void *, void *) { throw_error(nullptr); }, nullptr));
        send_int(cay_self(), 1);
    });
    expect_isolate_failure([](void *) {
        OK(cay_at_exit(log_event_callback, EVENT('x')));
        OK(cay_at_exit(throw_error, nullptr));
    });
    expect_isolate_failure([](void *) {
        cay_array *array = cay_array_new(2);
        cay_array_sort(array, [](void *, void *, void *) -> int { throw_error(nullptr); }, nullptr);
    });
    expect_isolate_failure([](void *) {
        cay_dispose(cay_resource_new(nullptr, throw_error, nullptr));
        log_event('d');
    });
    expect_isolate_failure([](void *) {
        cay_observe_pauses([](const cay_pause_info *, void *) { throw_error(nullptr); }, nullptr);
        allocate_forever(nullptr);
    });
}

void test_attached_isolate_survives_exceptions(void **) {
    assert_int_equal(cay_attach(nullptr), CAY_OK);
    try {
        assert_int_equal(cay_try(throw_error, nullptr), CAY_FAILED);
        auto index_badly = [](void *) { cay_array_get(cay_array_new(1), 1); };
        assert_int_equal(cay_try(index_badly, nullptr), CAY_OUT_OF_RANGE);
        assert_int_equal(cay_after(0, throw_error, nullptr, nullptr), CAY_OK);
        start_stderr_capture();
        cay_status status = cay_pump(CAY_FOREVER);
        finish_stderr_capture();
        assert_int_equal(status, CAY_FAILED);
    } catch (const std::exception &) {
        fail_msg("an exception left cay_try or cay_pump");
    }
    assert_int_equal(cay_detach(), CAY_FAILED);
    assert_string_equal(cay_error_detail(), "bad input");
}

void test_exception_in_wake_callback_is_printed(void **) {
    cay_attach_options options{};
    options.wake = throw_error;
    assert_int_equal(cay_attach(&options), CAY_OK);
    assert_int_equal(cay_listen(cay_self(), log_event_handler, EVENT('m')), CAY_OK);
    start_stderr_capture();
    cay_pump_timeout();
    send_int(cay_self(), 1);
    cay_status status = cay_pump(CAY_FOREVER);
    cay_status end_status = cay_detach();
    assert_non_null(strstr(finish_stderr_capture(), "wake threw an exception: bad input"));
    assert_int_equal(status, CAY_OK);
    assert_int_equal(end_status, CAY_OK);
    scenario_assert_result("m");
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(test_detail_describes_any_exception),
        cmocka_unit_test(test_exception_object_is_destroyed_once),
        cmocka_unit_test(test_clean_up_sees_its_stack_context),
        cmocka_unit_test(test_exception_fails_only_its_job),
        cmocka_unit_test(test_exception_in_any_callback_fails_isolate),
        cmocka_unit_test(test_attached_isolate_survives_exceptions),
        cmocka_unit_test(test_exception_in_wake_callback_is_printed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
