// Failures, kills and cancellations run destructors, and survive noexcept frames and catch blocks.
#include <cstdlib>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>

#include "tests/cpp/c_frames.h"
#include "tests/cpp/scenario.hpp"

namespace {

[[gnu::noinline]] void fail_now(void *) { cay_fail("expected failure"); }

// Opaque to the optimiser, which would otherwise drop the code after a call.
cay_callback *volatile fail_indirectly = fail_now;

void expect_failure(cay_callback *body) {
    CHECK(cay_try(body, nullptr) == CAY_FAILED);
    DETAIL_HAS("expected failure");
    CHECK(std::uncaught_exceptions() == 0);
    CHECK(!std::current_exception());
}

SCENARIO(test_failure_runs_destructors_and_cleanup_attributes, "abcd") {
    expect_failure([](void *) {
        event_on_exit outer('d');
        call_with_cleanup_attribute(
            [](void *) {
                event_on_exit second('b');
                std::string text(100, 'x');
                event_on_exit first('a');
                fail_indirectly(text.data());
            },
            'c');
    });
}

SCENARIO(test_bad_index_and_memory_limit_run_destructors, "ab") {
    auto index_badly = [](void *) {
        event_on_exit local('a');
        cay_array_get(cay_array_new(1), 1);
    };
    CHECK(cay_try(index_badly, nullptr) == CAY_OUT_OF_RANGE);
    cay_isolate_options options{};
    options.heap.limit_bytes = 1 << 20;
    auto exhaust = [](void *) {
        event_on_exit local('b');
        exhaust_memory(nullptr);
    };
    CHECK(cay_join(spawn_isolate_with(exhaust, nullptr, options), TIMEOUT, nullptr) ==
          CAY_NO_MEMORY);
}

SCENARIO(test_exit_runs_destructors, "a") {
    auto exit_early = [](void *) {
        event_on_exit local('a');
        cay_exit(cay_from_int(7));
    };
    void *result = nullptr;
    OK(cay_join(spawn_isolate(exit_early, nullptr), TIMEOUT, &result));
    CHECK(result == cay_from_int(7));
}

std::mutex job_mutex;

SCENARIO(test_cancellation_unlocks_mutex, "suc") {
    auto compute = [](void *) -> void * {
        event_on_exit unlocked('u');
        std::scoped_lock lock(job_mutex);
        log_event('s');
        for (;;) cay_poll();
    };
    cay_task job{};
    OK(cay_offload_with(compute, nullptr, check_completion, EXPECT(CAY_CANCELLED, 'c'), nullptr,
                        &job));
    wait_for_event('s');
    OK(cay_cancel(job));
    wait_for_event('u');
    std::unique_lock lock(job_mutex, std::try_to_lock);
    CHECK(lock.owns_lock());
}

void kill_and_join(cay_entry *entry) {
    cay_port child = spawn_isolate(entry, nullptr);
    wait_for_event('s');
    OK(cay_kill(child));
    CHECK(cay_join(child, TIMEOUT, nullptr) == CAY_KILLED);
}

struct polling_destructor {
    ~polling_destructor() {
        cay_poll();
        for (int i = 0; i < 1000; i++) cay_keep(cay_bytes_new(100));
        void *message = nullptr;
        CHECK(cay_receive(cay_self(), TIMEOUT, &message) == CAY_KILLED);
        CHECK(cay_is_cancelled());
        log_event('d');
    }
};

SCENARIO(test_destructor_is_not_interrupted_by_the_same_kill, "sd") {
    kill_and_join([](void *) {
        polling_destructor local;
        CHECK(!cay_is_cancelled());
        log_event('s');
        block_forever(nullptr);
    });
}

SCENARIO(test_kill_passes_noexcept_entry, "s") {
    kill_and_join([](void *) noexcept {
        log_event('s');
        allocate_forever(nullptr);
    });
}

// Only the first poll after the kill is certain to fall within the delay on a loaded machine.
[[gnu::noinline]] void poll_once_after_kill() noexcept {
    log_event('s');
    while (!cay_is_cancelled()) {
    }
    cay_poll();
    log_event('n');
}

SCENARIO(test_kill_waits_for_noexcept_function_to_return, "sna") {
    kill_and_join([](void *) {
        event_on_exit local('a');
        poll_once_after_kill();
        poll_forever(nullptr);
    });
}

SCENARIO(test_catch_all_cannot_swallow_kill, "sca") {
    kill_and_join([](void *) {
        event_on_exit local('a');
        log_event('s');
        for (;;) {
            try {
                poll_forever(nullptr);
            } catch (...) {
                log_event('c');
            }
        }
    });
}

[[gnu::always_inline]] inline void fail_with_local(char event) {
    event_on_exit local(event);
    fail_indirectly(nullptr);
}

[[gnu::noinline]] void fail_in_callee(char event) { fail_with_local(event); }

[[gnu::noinline]] void fail_below_noexcept() noexcept { fail_in_callee('a'); }

// GCC's unwind table shows an ordinary clean-up here, whose landing pad then calls std::terminate.
[[gnu::noinline]] void fail_inlined_in_noexcept() noexcept {
    try {
        fail_with_local('a');
    } catch (int) {
        log_event('!');
    }
}

// Logs only if the values that its frame keeps in callee-saved registers have survived.
[[gnu::noinline]] void call_with_live_registers(void (*callee)(), long seed) {
    struct check_on_exit {
        long first, second, third, fourth;
        [[gnu::always_inline]] ~check_on_exit() {
            log_event(first == 3 && second == 5 && third == 7 && fourth == 11 ? 'b' : '!');
        }
    };
    check_on_exit local{seed * 3, seed * 5, seed * 7, seed * 11};
    __asm__("" : "+r"(local.first), "+r"(local.second), "+r"(local.third), "+r"(local.fourth));
    callee();
}

void fail_through_noexcept(void (*callee)()) {
    static void (*volatile current_callee)();
    static volatile long seed = 1;
    current_callee = callee;
    expect_failure([](void *) { call_with_live_registers(current_callee, seed); });
}

SCENARIO(test_frames_around_noexcept_run_destructors, "ababab") {
    fail_through_noexcept(fail_below_noexcept);
    fail_through_noexcept(fail_inlined_in_noexcept);
    fail_through_noexcept([]() noexcept { fail_below_noexcept(); });
}

struct failing_destructor {
    [[gnu::noinline]] ~failing_destructor() { cay_fail("second failure"); }
};

void fail_twice(void *) {
    failing_destructor local;
    fail_indirectly(nullptr);
}

cay_callback *volatile fail_twice_indirectly = fail_twice;

SCENARIO(test_failure_in_destructor_keeps_first_failure, "a") {
    expect_failure([](void *) {
        event_on_exit local('a');
        fail_twice_indirectly(nullptr);
    });
}

SCENARIO(test_catch_blocks_run_and_unwinding_resumes, "abcdefg") {
    expect_failure([](void *) {
        event_on_exit local('b');
        try {
            fail_indirectly(nullptr);
        } catch (const std::exception &) {
            log_event('!');
        } catch (...) {
            log_event('a');
            throw;
        }
    });
    expect_failure([](void *) {
        event_on_exit local('c');
        try {
            fail_indirectly(nullptr);
        } catch (...) {
            cay_fail("second failure");
        }
    });
    expect_failure([](void *) {
        event_on_exit local('d');
        try {
            fail_indirectly(nullptr);
        } catch (...) {
            throw std::runtime_error("translated");
        }
    });
    expect_failure([](void *) {
        event_on_exit local('f');
        try {
            try {
                fail_indirectly(nullptr);
            } catch (...) {
                throw std::runtime_error("translated");
            }
        } catch (const std::runtime_error &) {
            log_event('e');
        }
    });
    expect_failure([](void *) {
        event_on_exit local('g');
        try {
            throw std::runtime_error("expected failure");
        } catch (const std::exception &error) {
            cay_fail("%s", error.what());
        }
    });
}

SCENARIO(test_failure_counts_as_uncaught_exception, "1") {
    struct scope_guard {
        ~scope_guard() { log_event(static_cast<char>('0' + std::uncaught_exceptions())); }
    };
    expect_failure([](void *) {
        scope_guard local;
        fail_indirectly(nullptr);
    });
}

struct deferred_event {
    explicit deferred_event(char event) { OK(cay_defer(log_event_callback, EVENT(event))); }
    ~deferred_event() { cay_undefer(true); }
};

[[gnu::noinline]] void defer_and_fail() {
    event_on_exit local('c');
    deferred_event deferred('b');
    fail_in_callee('a');
}

SCENARIO(test_clean_ups_interleave_with_destructors, "abcde") {
    expect_failure([](void *) {
        event_on_exit local('e');
        OK(cay_defer(log_event_callback, EVENT('d')));
        defer_and_fail();
    });
}

SCENARIO(test_frame_without_unwind_table_is_jumped_over, "ab") {
    expect_failure([](void *) {
        OK(cay_defer(log_event_callback, EVENT('b')));
        call_without_unwind_table([](void *) { fail_in_callee('a'); });
    });
}

[[noreturn]] void handle_terminate() { std::abort(); }

SCENARIO(test_terminate_handler_is_restored, "ab") {
    std::terminate_handler original = std::set_terminate(handle_terminate);
    fail_through_noexcept(fail_below_noexcept);
    CHECK(std::set_terminate(original) == handle_terminate);
}

SCENARIO(test_isolates_unwind_concurrently, "") {
    auto fail_repeatedly = [](void *) {
        for (int round = 0; round < 200; round++)
            expect_failure([](void *) noexcept { fail_indirectly(nullptr); });
    };
    cay_port children[4];
    for (cay_port &child : children) child = spawn_isolate(fail_repeatedly, nullptr);
    for (cay_port child : children) OK(cay_join(child, TIMEOUT, nullptr));
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(test_failure_runs_destructors_and_cleanup_attributes),
        cmocka_unit_test(test_bad_index_and_memory_limit_run_destructors),
        cmocka_unit_test(test_exit_runs_destructors),
        cmocka_unit_test(test_cancellation_unlocks_mutex),
        cmocka_unit_test(test_destructor_is_not_interrupted_by_the_same_kill),
        cmocka_unit_test(test_kill_passes_noexcept_entry),
        cmocka_unit_test(test_kill_waits_for_noexcept_function_to_return),
        cmocka_unit_test(test_catch_all_cannot_swallow_kill),
        cmocka_unit_test(test_frames_around_noexcept_run_destructors),
        cmocka_unit_test(test_failure_in_destructor_keeps_first_failure),
        cmocka_unit_test(test_catch_blocks_run_and_unwinding_resumes),
        cmocka_unit_test(test_failure_counts_as_uncaught_exception),
        cmocka_unit_test(test_clean_ups_interleave_with_destructors),
        cmocka_unit_test(test_frame_without_unwind_table_is_jumped_over),
        cmocka_unit_test(test_terminate_handler_is_restored),
        cmocka_unit_test(test_isolates_unwind_concurrently),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
