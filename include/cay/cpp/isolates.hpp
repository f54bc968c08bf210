// Running, spawning and attaching isolates, and guards, with lambdas as entry functions.
#ifndef CAY_CPP_ISOLATES_HPP
#define CAY_CPP_ISOLATES_HPP

#include <cay/cpp/values.hpp>

#include <optional>

namespace cay {

namespace detail {

template <class F> void call_by_address(void *function) { (*static_cast<F *>(function))(); }

// A message that carries a function and its argument to another isolate.
class closure_message {
  public:
    enum { FUNCTION, ARGUMENT, LENGTH };

    template <class F, class T>
    closure_message(F &&function, T &&argument)
        : function_(make_resource<std::decay_t<F>>(std::forward<F>(function))), owned_(function_),
          argument_(std::in_place, std::forward<T>(argument)), array_(cay_array_new(LENGTH)) {
        require_no_ref<std::decay_t<F>>();
        cay_array_set(array_, FUNCTION, function_);
        cay_array_set(array_, ARGUMENT, argument_.get());
    }

    [[nodiscard]] void *get() const { return array_; }
    static void *get_part(void *message, size_t index) {
        return cay_array_get(static_cast<cay_array *>(message), index);
    }

  private:
    cay_resource *function_;
    scoped_resource owned_;
    outgoing argument_;
    cay_array *array_;
};

// The type in which an argument arrives.
template <class T> struct received {
    using type = std::conditional_t<string_like<T>, std::string, T>;
};
template <class T> struct received<ref<T>> {
    using type = T *;
};
template <class T> using received_t = received<std::decay_t<T>>::type;

// Calls `function` with the argument, unless that is the nullptr that stands for none.
template <class F, class T, class... Prefix>
decltype(auto) invoke_with(F &function, T &&argument, Prefix &&...prefix) {
    if constexpr (std::is_null_pointer_v<std::remove_cvref_t<T>>)
        return function(std::forward<Prefix>(prefix)...);
    else
        return function(std::forward<Prefix>(prefix)..., std::forward<T>(argument));
}

template <class F, class T> void call_entry(void *message) {
    void *function = closure_message::get_part(message, closure_message::FUNCTION);
    scoped_resource owned(function);
    invoke_with(get_native<F>(function),
                take_value<T>(closure_message::get_part(message, closure_message::ARGUMENT)));
}

} // namespace detail

template <std::invocable F>
[[nodiscard]] result<> run(F entry, const cay_run_options &options = {}) {
    return check(cay_run(detail::call_by_address<F>, &entry, &options));
}

// `entry` is moved to the new isolate, gets a copy of `argument`, and is destroyed when it returns.
template <class T, std::invocable<detail::received_t<T>> F>
[[nodiscard]] result<cay_port> spawn(T &&argument, F entry,
                                     const cay_isolate_options &options = {}) {
    detail::closure_message message(std::move(entry), std::forward<T>(argument));
    cay_port inbox{};
    return check(cay_spawn(detail::call_entry<F, detail::received_t<T>>, message.get(), &options,
                           &inbox))
        .transform([&] { return inbox; });
}

template <std::invocable F>
[[nodiscard]] result<cay_port> spawn(F entry, const cay_isolate_options &options = {}) {
    return spawn(false, [entry = std::move(entry)](bool) mutable { entry(); }, options);
}

template <class T = void>
[[nodiscard]] result<T> join(cay_port isolate, duration timeout = no_timeout) {
    void *value = nullptr;
    cay_status status = cay_join(isolate, timeout.nanoseconds(), &value);
    return detail::take_result<T>(status, value);
}

template <class T> [[noreturn]] void exit(T &&value) { cay_exit(to_value(std::forward<T>(value))); }

// cay_try: the value that `body` returns, or why it failed or threw.
template <std::invocable F> [[nodiscard]] result<std::invoke_result_t<F &>> try_call(F body) {
    using type = std::invoke_result_t<F &>;
    if constexpr (std::is_void_v<type>) {
        return check(cay_try(detail::call_by_address<F>, &body));
    } else {
        std::optional<type> value;
        return try_call([&] { value.emplace(body()); }).transform([&] {
            return std::move(*value);
        });
    }
}

template <std::invocable F> result<> guarded(F body) {
    return check(cay_guarded(detail::call_by_address<F>, &body));
}

// The calling thread's isolate, from cay_attach until it is destroyed or detach() is called.
class attachment {
  public:
    attachment(attachment &&other) noexcept
        : is_attached_(std::exchange(other.is_attached_, false)) {}
    attachment &operator=(attachment &&) = delete;
    ~attachment() {
        if (is_attached_) cay_detach();
    }

    result<> detach() { return check(std::exchange(is_attached_, false) ? cay_detach() : CAY_OK); }

  private:
    attachment() = default;
    friend result<attachment> attach(const cay_attach_options &);

    bool is_attached_ = true;
};

[[nodiscard]] inline result<attachment> attach(const cay_attach_options &options = {}) {
    return check(cay_attach(&options)).transform([] { return attachment(); });
}

inline result<> pump(duration budget) { return check(cay_pump(budget.nanoseconds())); }

// cay_pump_timeout, or nothing if the host may sleep until it is woken.
[[nodiscard]] inline std::optional<std::chrono::nanoseconds> get_pump_timeout() {
    uint64_t timeout = cay_pump_timeout();
    if (timeout > INT64_MAX) return std::nullopt;
    return std::chrono::nanoseconds(timeout);
}

} // namespace cay

#endif
