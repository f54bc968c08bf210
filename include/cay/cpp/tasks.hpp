// Timers, ports, calls and watches, with lambdas as callbacks.
//
// A lambda is kept in a resource. It is destroyed after its last call, or, if its timer is
// cancelled or its port closed, by a later collection. Its captures are not on the stack, so it
// must capture a managed object as a ref. The type of its parameter selects the conversion.
#ifndef CAY_CPP_TASKS_HPP
#define CAY_CPP_TASKS_HPP

#include <cay/cpp/values.hpp>

namespace cay {

// A cay_task. Dropping it does not cancel the task.
struct task : cay_task {
    // Returns false if the task has already completed.
    bool cancel() const { return cay_cancel(*this) == CAY_OK; } // NOLINT(modernize-use-nodiscard)
    void keep_alive(bool enabled) const { cay_task_keep_alive(*this, enabled); }
};

namespace detail {

template <class R, class P, class... Rest> P get_first_parameter(R (*)(P, Rest...));
template <class R, class C, class P, class... Rest> P get_first_parameter(R (C::*)(P, Rest...));
template <class R, class C, class P, class... Rest>
P get_first_parameter(R (C::*)(P, Rest...) const);
template <class F>
auto get_first_parameter(const F &) -> decltype(get_first_parameter(&F::operator()));

template <class F>
using first_parameter_t = std::remove_cvref_t<decltype(get_first_parameter(std::declval<F>()))>;

// The context is pinned only while the task or port is, so a callback that ends it must hold it.
template <class F> void call_repeating(void *context) {
    get_native<F>(context)();
    cay_keep(context);
}

template <class F> void call_once(void *context) {
    scoped_resource closure(context);
    get_native<F>(context)();
}

template <class F> void call_handler(void *message, void *context) {
    get_native<F>(context)(take_value<first_parameter_t<F>>(message));
    cay_keep(context);
}

template <class F> void call_done(cay_status status, void *value, void *context) {
    scoped_resource closure(context);
    get_native<F>(context)(take_result<typename first_parameter_t<F>::value_type>(status, value));
}

// Calls `start(context, &output)` with a resource that owns `closure`.
template <class Output, class F, class Start> result<Output> start_with(F closure, Start start) {
    Output output{};
    cay_resource *context = make_resource<F>(std::move(closure));
    result<> started = check(start(context, &output));
    if (!started) cay_dispose(context);
    return std::move(started).transform([&] { return output; });
}

} // namespace detail

template <std::invocable F> result<task> after(duration delay, F callback) {
    return detail::start_with<task>(std::move(callback), [&](void *context, task *timer) {
        return cay_after(delay.nanoseconds(), detail::call_once<F>, context, timer);
    });
}

template <std::invocable F> result<task> every(duration period, F callback) {
    return detail::start_with<task>(std::move(callback), [&](void *context, task *timer) {
        return cay_every(period.nanoseconds(), detail::call_repeating<F>, context, timer);
    });
}

template <class F>
[[nodiscard]] result<cay_port> open_port(F handler, const cay_port_options &options = {}) {
    return detail::start_with<cay_port>(std::move(handler), [&](void *context, cay_port *port) {
        return cay_port_open(detail::call_handler<F>, context, &options, port);
    });
}

template <class F> result<> listen(cay_port port, F handler) {
    auto start = [&](void *context, bool *) {
        return cay_listen(port, detail::call_handler<F>, context);
    };
    return detail::start_with<bool>(std::move(handler), start).transform([](bool) {});
}

template <class T> [[nodiscard]] result<> send(cay_port port, T &&message) {
    detail::outgoing value(std::in_place, std::forward<T>(message));
    return check(cay_send(port, value.get()));
}

template <class T>
[[nodiscard]] result<> send_wait(cay_port port, T &&message, duration timeout = no_timeout) {
    detail::outgoing value(std::in_place, std::forward<T>(message));
    return check(cay_send_wait(port, value.get(), timeout.nanoseconds()));
}

template <class T> [[nodiscard]] result<T> receive(cay_port port, duration timeout = no_timeout) {
    void *message = nullptr;
    cay_status status = cay_receive(port, timeout.nanoseconds(), &message);
    return detail::take_result<T>(status, message);
}

// `done` takes a result<T>, here and below.
template <class T, class F>
[[nodiscard]] result<task> call(cay_port port, T &&body, duration timeout, F done) {
    detail::outgoing value(std::in_place, std::forward<T>(body));
    return detail::start_with<task>(std::move(done), [&](void *context, task *started) {
        return cay_call(port, value.get(), timeout.nanoseconds(), detail::call_done<F>, context,
                        started);
    });
}

template <class Reply, class T>
[[nodiscard]] result<Reply> call_wait(cay_port port, T &&body, duration timeout = no_timeout) {
    detail::outgoing value(std::in_place, std::forward<T>(body));
    void *reply = nullptr;
    cay_status status = cay_call_wait(port, value.get(), timeout.nanoseconds(), &reply);
    return detail::take_result<Reply>(status, reply);
}

template <class F> result<task> watch(cay_port isolate, F done) {
    return detail::start_with<task>(std::move(done), [&](void *context, task *started) {
        return cay_watch(isolate, detail::call_done<F>, context, started);
    });
}

} // namespace cay

#endif
