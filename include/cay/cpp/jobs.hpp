// Offloaded jobs and parallel maps, with lambdas.
//
// The function that does the work goes to another isolate, so it cannot capture a managed object:
// with a ref that does not compile, and a plain pointer is a mistake. Pass the object as the
// argument. If the function's first parameter is a std::stop_token, the job is cooperative: it is
// never unwound, and a cancellation requests the stop. `done` takes a result<T> of what the
// function returns, and `on_progress` what it gives to cay::report_progress. Both stay on the
// calling isolate.
#ifndef CAY_CPP_JOBS_HPP
#define CAY_CPP_JOBS_HPP

#include <cay/cpp/isolates.hpp>
#include <cay/cpp/tasks.hpp>
#include <cay/cpp/views.hpp>

#include <stop_token>

namespace cay {

namespace detail {

template <class F>
concept takes_stop_token = std::same_as<first_parameter_t<F>, std::stop_token>;

// What goes to the workers. `Reduce` is nullptr_t if there is none.
template <class Work, class Reduce = std::nullptr_t> struct remote_functions {
    Work work;
    Reduce reduce;
    std::stop_token token;
};

// Calls the work function of a `remote_functions`, whose last parameter may be absent.
template <class Remote, class T, class... Prefix>
auto invoke_work(Remote &remote, T &&argument, Prefix &&...prefix) {
    if constexpr (takes_stop_token<decltype(remote.work)>)
        return invoke_with(remote.work, std::forward<T>(argument), remote.token,
                           std::forward<Prefix>(prefix)...);
    else
        return invoke_with(remote.work, std::forward<T>(argument), std::forward<Prefix>(prefix)...);
}

template <class Remote, class... Arguments>
using work_result_t = decltype(invoke_work(std::declval<Remote &>(), std::declval<Arguments>()...));

// The type in which a result arrives.
template <class T> using delivered_t = std::conditional_t<string_like<T>, std::string, T>;

template <std::invocable F> void *convert_result(F function) {
    if constexpr (std::is_void_v<std::invoke_result_t<F>>) {
        function();
        return nullptr;
    } else {
        return to_value(function());
    }
}

template <class Remote, class T> void *call_work(void *message) {
    void *functions = closure_message::get_part(message, closure_message::FUNCTION);
    scoped_resource owned(functions);
    void *argument = closure_message::get_part(message, closure_message::ARGUMENT);
    return convert_result(
        [&] { return invoke_work(get_native<Remote>(functions), take_value<T>(argument)); });
}

// Workers share the functions and the argument, so they get both as const.
template <class Remote, class Item, class T> void *call_mapper(void *item, size_t, void *message) {
    const Remote &remote =
        get_native<Remote>(closure_message::get_part(message, closure_message::FUNCTION));
    void *argument = closure_message::get_part(message, closure_message::ARGUMENT);
    return convert_result(
        [&] { return invoke_work(remote, from_value<T>(argument), from_value<Item>(item)); });
}

template <class Remote, class T> void *call_reducer(void *left, void *right, void *message) {
    const Remote &remote =
        get_native<Remote>(closure_message::get_part(message, closure_message::FUNCTION));
    return to_value(static_cast<T>(remote.reduce(take_value<T>(left), take_value<T>(right))));
}

// What stays on the submitting isolate, as the task's context.
template <class T, class Done, class Progress> struct local_functions {
    Done done;
    Progress on_progress;
    std::stop_source source;

    template <class Options> Options get_options() const {
        Options options{};
        options.cooperative = source.stop_possible();
        options.on_cancel = [](void *context) {
            get_native<local_functions>(context).source.request_stop();
        };
        if constexpr (!std::is_null_pointer_v<Progress>)
            options.progress = [](void *value, void *context) {
                get_native<local_functions>(context).on_progress(
                    take_value<first_parameter_t<Progress>>(value));
                cay_keep(context);
            };
        return options;
    }

    void operator()(result<T> outcome) { done(std::move(outcome)); }
};

template <class Work> std::stop_source make_stop_source() {
    return takes_stop_token<Work> ? std::stop_source() : std::stop_source(std::nostopstate);
}

inline void *get_items(size_t count) { return to_value(count); }
template <class T> const void *get_items(const view<T> &items) {
    return items.get() ? items.get() : cay_from_int(0);
}

template <class Items> struct item_of {
    using type = size_t;
};
template <class T> struct item_of<view<T>> {
    using type = T;
};

} // namespace detail

// Runs `work(argument)` on a worker. Pass nullptr for no argument.
template <class T, class Work, class Done, class Progress = std::nullptr_t>
[[nodiscard]] result<task> offload(T &&argument, Work work, Done done, Progress on_progress = {}) {
    using remote = detail::remote_functions<Work>;
    using argument_type = detail::received_t<T>;
    using result_type = detail::delivered_t<detail::work_result_t<remote, argument_type>>;
    using local = detail::local_functions<result_type, Done, Progress>;
    local functions{std::move(done), std::move(on_progress), detail::make_stop_source<Work>()};
    auto options = functions.template get_options<cay_offload_options>();
    detail::closure_message message(remote{std::move(work), {}, functions.source.get_token()},
                                    std::forward<T>(argument));
    return detail::start_with<task>(std::move(functions), [&](void *context, task *job) {
        return cay_offload_with(detail::call_work<remote, argument_type>, message.get(),
                                detail::call_done<local>, context, &options, job);
    });
}

template <class Work, class Done> [[nodiscard]] result<task> offload(Work work, Done done) {
    return offload(nullptr, std::move(work), std::move(done));
}

template <class T, class Work>
    requires(!detail::takes_stop_token<Work>)
[[nodiscard]] auto offload_wait(T &&argument, Work work, duration timeout = no_timeout) {
    using remote = detail::remote_functions<Work>;
    using argument_type = detail::received_t<T>;
    detail::closure_message message(remote{std::move(work), {}, {}}, std::forward<T>(argument));
    void *value = nullptr;
    cay_status status = cay_offload_wait(detail::call_work<remote, argument_type>, message.get(),
                                         timeout.nanoseconds(), &value);
    return detail::take_result<detail::delivered_t<detail::work_result_t<remote, argument_type>>>(
        status, value);
}

// Calls `map(item, argument)` for each of `items`, a view or a count of indexes, and combines the
// results in order with `reduce(left, right)`. Workers call both concurrently, as const. With no
// items, `done` gets a value-initialised result. Pass nullptr for no argument.
template <class Items, class T, class Map, class Reduce, class Done,
          class Progress = std::nullptr_t>
[[nodiscard]] result<task> parallel_reduce(const Items &items, T &&argument, Map map, Reduce reduce,
                                           Done done, Progress on_progress = {}) {
    using remote = detail::remote_functions<Map, Reduce>;
    using argument_type = detail::received_t<T>;
    using item_type = detail::item_of<Items>::type;
    using mapped_type =
        detail::delivered_t<detail::work_result_t<const remote, argument_type, item_type>>;
    constexpr bool reduces = !std::is_null_pointer_v<Reduce>;
    using result_type =
        std::conditional_t<reduces || std::is_void_v<mapped_type>, mapped_type, view<mapped_type>>;

    auto deliver = [done = std::move(done)](result<void *> outcome) mutable {
        done(std::move(outcome).transform([](void *value) -> result_type {
            if constexpr (!std::is_void_v<result_type>)
                return value ? detail::take_value<result_type>(value) : result_type();
        }));
    };
    using local = detail::local_functions<void *, decltype(deliver), Progress>;
    local functions{std::move(deliver), std::move(on_progress), detail::make_stop_source<Map>()};
    auto options = functions.template get_options<cay_parallel_options>();
    detail::closure_message message(
        remote{std::move(map), std::move(reduce), functions.source.get_token()},
        std::forward<T>(argument));
    options.argument = message.get();
    if constexpr (reduces) options.reduce = detail::call_reducer<remote, mapped_type>;
    return detail::start_with<task>(std::move(functions), [&](void *context, task *started) {
        return cay_parallel_map(detail::call_mapper<remote, item_type, argument_type>,
                                detail::get_items(items), detail::call_done<local>, context,
                                &options, started);
    });
}

// As parallel_reduce, but `done` gets a view of all the results.
template <class Items, class T, class Map, class Done, class Progress = std::nullptr_t>
[[nodiscard]] result<task> parallel_map(const Items &items, T &&argument, Map map, Done done,
                                        Progress on_progress = {}) {
    return parallel_reduce(items, std::forward<T>(argument), std::move(map), nullptr,
                           std::move(done), std::move(on_progress));
}

template <class T> result<> report_progress(T &&value) {
    detail::outgoing message(std::in_place, std::forward<T>(value));
    return check(cay_progress(message.get()));
}

} // namespace cay

#endif
