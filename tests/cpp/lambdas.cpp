// Timers, ports, isolates, jobs and parallel maps of <cay/cay.hpp>, with lambdas.
#include <cay/cay.hpp>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "tests/cpp/scenario.hpp"

using namespace std::literals;

CAY_RECORD(counter, CAY_FIELD(int, count));

namespace {

counter *make_counter(int count) {
    counter *created = cay::make<counter>();
    created->count = count;
    return created;
}

auto log_on_destruction(char event) { return std::make_unique<event_on_exit>(event); }

SCENARIO(test_timers_keep_and_destroy_captures, "adttt") {
    CHECK(cay::after(0s, [local = log_on_destruction('d')] { log_event('a'); }));
    auto timer = std::make_shared<cay::task>();
    *timer = *cay::every(100us, [timer, ticks = cay::ref(make_counter(0))] {
        if (++ticks->count == 3) CHECK(timer->cancel());
        cay_compact();
        log_event(ticks->count <= 3 && timer->id ? 't' : '!');
    });
    CHECK(cay::after(1h, [] { log_event('!'); })->cancel());
}

SCENARIO(test_spawn_call_and_watch, "rw") {
    auto serve = [factor = std::make_unique<int>(3)](counter *offset) {
        CHECK(cay::listen(cay_self(),
                          [factor = *factor, offset = cay::ref(offset)](cay_request *request) {
                              int number = cay::from_value<int>(request->body);
                              CHECK(cay::send(request->reply, number * factor + offset->count));
                              if (!number) cay::exit("finished");
                          }));
    };
    cay_port server = *cay::spawn(make_counter(100), std::move(serve));
    CHECK(cay::call_wait<int>(server, 5, 30s) == 115);
    CHECK(cay::call(server, 0, 30s, [server](cay::result<int> reply) {
        CHECK(reply == 100);
        log_event('r');
        CHECK(cay::watch(server, [](cay::result<std::string> end) {
            log_event(end == "finished" ? 'w' : '!');
        }));
    }));
}

SCENARIO(test_port_handler_and_failed_isolate, "m") {
    auto port = std::make_shared<cay_port>();
    *port = *cay::open_port([port](const std::vector<int> &numbers) {
        log_event(numbers == std::vector{1, 2} ? 'm' : '!');
        OK(cay_port_close(*port));
    });
    cay_isolate_options options{};
    options.lightweight = true;
    auto send_and_throw = [to = *port] {
        CHECK(cay::send_wait(to, std::vector{1, 2}));
        throw std::runtime_error("bad input");
    };
    cay::result<> end = cay::join(*cay::spawn(send_and_throw, options));
    CHECK(end.error().status == CAY_FAILED && end.error().detail == "bad input");
}

SCENARIO(test_failed_start_destroys_captures, "dx") {
    auto done = [local = log_on_destruction('d')](cay::result<>) { log_event('!'); };
    cay_status status = cay::call(cay_port{}, 1, 1s, std::move(done)).error().status;
    log_event(status == CAY_CLOSED ? 'x' : '!');
}

SCENARIO(test_offload_converts_argument_progress_and_result, "pdv") {
    CHECK(cay::offload_wait("text", [](const std::string &text) { return text.size(); }) == 4U);
    cay::ref<counter> original = make_counter(1);
    auto increment = [step = "ab"s](counter *copy) {
        copy->count += static_cast<int>(step.size());
        CHECK(cay::report_progress("half"));
        return copy;
    };
    auto check_result = [original](cay::result<counter *> copy) {
        log_event(original->count == 1 && (*copy)->count == 3 ? 'd' : '!');
        CHECK(cay::offload([] {}, [](const auto &end) { log_event(end ? 'v' : '!'); }));
    };
    CHECK(cay::offload(original, increment, check_result,
                       [](const cay::text &stage) { log_event(stage == "half" ? 'p' : '!'); }));
}

// It blocks outside Cay, so only the stop token can end it.
void wait_for_stop(const std::stop_token &token) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    log_event('s');
    std::condition_variable_any().wait(lock, token, [] { return false; });
    cay_poll();
    CHECK(cay_is_cancelled());
    log_event('r');
}

void expect_cancelled(const cay::result<> &end) {
    log_event(!end && end.error().status == CAY_CANCELLED ? 'c' : '!');
}

SCENARIO(test_cancel_requests_stop, "src") {
    cay::task job = *cay::offload(wait_for_stop, expect_cancelled);
    wait_for_event('s');
    CHECK(job.cancel());
    wait_for_event('r');
}

SCENARIO(test_cancel_requests_stop_of_parallel_map, "src") {
    auto map = [](const std::stop_token &token, size_t) { wait_for_stop(token); };
    cay::task job = *cay::parallel_map(1, nullptr, map, expect_cancelled);
    wait_for_event('s');
    CHECK(job.cancel());
    wait_for_event('r');
}

void test_detach_requests_stop(void **) {
    {
        cay::result<cay::attachment> attached = cay::attach();
        CHECK(attached && !cay::attach() && cay::pump(1ms));
        CHECK(cay::after(1h, [] {}) && cay::get_pump_timeout() <= 1h);
        CHECK(cay::guarded([] { CHECK(cay::offload(wait_for_stop, expect_cancelled)); }));
        wait_for_event('s');
    }
    CHECK(!cay_self().id);
    scenario_assert_result("sr");
}

SCENARIO(test_parallel_map_and_reduce, "mre") {
    auto reduce_nothing = [] {
        auto map = [](size_t) { return 1; };
        CHECK(cay::parallel_reduce(0, nullptr, map, std::plus<>(),
                                   [](cay::result<int> sum) { log_event(sum == 0 ? 'e' : '!'); }));
    };
    auto concatenate = [=](cay::result<cay::view<counter *>> counters) {
        log_event(counters->size() == 26 && (*counters)[25]->count == 25 ? 'm' : '!');
        auto map = [](counter *item, char first) { return std::vector{char(first + item->count)}; };
        auto join = [](std::vector<char> left, const std::vector<char> &right) {
            left.insert(left.end(), right.begin(), right.end());
            return left;
        };
        auto finished_count = std::make_shared<int>();
        auto check_letters = [=](cay::result<std::vector<char>> letters) {
            CHECK(*finished_count == 26);
            log_event(std::ranges::equal(*letters, "abcdefghijklmnopqrstuvwxyz"sv) ? 'r' : '!');
            reduce_nothing();
        };
        CHECK(cay::parallel_reduce(*counters, 'a', map, join, check_letters,
                                   [=](int count) { *finished_count = count; }));
    };
    CHECK(
        cay::parallel_map(26, nullptr, [](int index) { return make_counter(index); }, concatenate));
}

void test_run_reports_exception(void **) {
    start_stderr_capture();
    cay::result<> end = cay::run([] { throw std::runtime_error("bad input"); });
    finish_stderr_capture();
    assert_int_equal(end.error().status, CAY_FAILED);
    assert_string_equal(end.error().detail.c_str(), "bad input");
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(test_timers_keep_and_destroy_captures),
        cmocka_unit_test(test_spawn_call_and_watch),
        cmocka_unit_test(test_port_handler_and_failed_isolate),
        cmocka_unit_test(test_failed_start_destroys_captures),
        cmocka_unit_test(test_offload_converts_argument_progress_and_result),
        cmocka_unit_test(test_cancel_requests_stop),
        cmocka_unit_test(test_cancel_requests_stop_of_parallel_map),
        cmocka_unit_test(test_detach_requests_stop),
        cmocka_unit_test(test_parallel_map_and_reduce),
        cmocka_unit_test(test_run_reports_exception),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
