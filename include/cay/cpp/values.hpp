// Conversions between C++ values and Cay's, which messages, arguments and results go through.
//
//   a managed pointer, a ref, a view or `void *`   itself; a send copies its graph
//   bool, an integer, float or double              an immediate value
//   std::string; also from a string_view or char * a cay_string
//   any other type                                 a cay_resource that owns it: it is moved, and
//                                                  does not compile if it contains a ref
#ifndef CAY_CPP_VALUES_HPP
#define CAY_CPP_VALUES_HPP

#include <cay/cpp/ref.hpp>
#include <cay/cpp/result.hpp>

#include <string_view>

namespace cay {

namespace detail {

// Its address identifies T. The tag keeps a linker from folding the functions of two types.
template <class T> void delete_native(void *native) {
    static char unique_tag;
    __asm__ volatile("" : : "r"(&unique_tag));
    delete static_cast<T *>(native);
}

} // namespace detail

// A resource that owns a new T.
template <class T, class... Arguments>
[[nodiscard]] cay_resource *make_resource(Arguments &&...arguments) {
    cay_resource_options options{};
    options.bytes = sizeof(T);
    return cay_resource_new(new T(std::forward<Arguments>(arguments)...), detail::delete_native<T>,
                            &options);
}

// The T of a resource from make_resource<T>, which the caller keeps alive, as with a ref. Any other
// value fails the isolate with CAY_INVALID.
template <class T> [[nodiscard]] T &get_native(const void *resource) {
    if (!cay_resource_has_destructor(resource, detail::delete_native<T>))
        cay_bad_value_("cay::get_native", "a resource of the requested C++ type", resource);
    return *static_cast<T *>(cay_native_(resource));
}

namespace detail {

template <class T>
concept object_pointer = std::is_pointer_v<T> && (std::is_void_v<std::remove_pointer_t<T>> ||
                                                  managed<std::remove_pointer_t<T>>);

// A ref or a view.
template <class T>
concept holder = requires(const T &value) {
    requires object_pointer<decltype(value.get())>;
    requires contains_ref<T>() && std::constructible_from<T, decltype(value.get())>;
};

template <class T>
concept string_like = std::same_as<T, std::string> || std::same_as<T, std::string_view> ||
                      std::same_as<T, const char *> || std::same_as<T, char *>;

template <class T>
concept number =
    (std::integral<T> && sizeof(T) <= 8) || std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept boxed =
    !object_pointer<T> && !std::is_null_pointer_v<T> && !holder<T> && !string_like<T> && !number<T>;

template <class T> constexpr void require_no_ref() {
    static_assert(!contains_ref<T>(),
                  "a cay::ref or a view cannot go to another isolate inside a capture or a C++ "
                  "object: pass the managed object as the argument, which is copied");
}

template <class T> T *cast_object(void *value) {
    if constexpr (!std::is_void_v<T>) {
        if (value && !as<T>(value)) {
            uint64_t header = cay_get_type_header_(static_cast<const T *>(nullptr));
            cay_bad_value_("cay::from_value", cay_type_of_header_(header)->name, value);
        }
    }
    return static_cast<T *>(value);
}

} // namespace detail

template <class T> [[nodiscard]] void *to_value(T &&value) {
    using type = std::decay_t<T>;
    if constexpr (detail::object_pointer<type> || std::is_null_pointer_v<type>) {
        return cay_unqualify_(value);
    } else if constexpr (detail::holder<type>) {
        return cay_unqualify_(value.get());
    } else if constexpr (detail::string_like<type>) {
        std::string_view text = value;
        return cay_string_from(text.data(), text.size());
    } else if constexpr (std::same_as<type, bool>) {
        return cay_from_bool(value);
    } else if constexpr (detail::number<type> && std::integral<type>) {
        void *immediate = cay_from_int(static_cast<int64_t>(value));
        if (std::cmp_equal(cay_to_int(immediate), +value)) return immediate;
        return make_resource<type>(value); // it needs all 64 bits
    } else if constexpr (detail::number<type>) {
        return cay_from_double(value);
    } else {
        detail::require_no_ref<type>();
        return make_resource<type>(std::forward<T>(value));
    }
}

// Fails the isolate with CAY_INVALID if `value` is not a T. NULL is a pointer of any type. An
// object that a resource owns is returned by reference.
template <class T> [[nodiscard]] decltype(auto) from_value(void *value) {
    if constexpr (detail::object_pointer<T>) {
        return detail::cast_object<std::remove_pointer_t<T>>(value);
    } else if constexpr (std::is_null_pointer_v<T>) {
        return nullptr;
    } else if constexpr (detail::holder<T>) {
        return T(from_value<decltype(std::declval<const T &>().get())>(value));
    } else if constexpr (detail::string_like<T>) {
        static_assert(std::same_as<T, std::string>,
                      "this would not hold the string: use cay::text");
        const cay_string *text = as<cay_string>(value);
        if (!text) cay_bad_value_("cay::from_value", "cay_string", value);
        return std::string(cay_chars(text), cay_length(text));
    } else if constexpr (std::same_as<T, bool>) {
        return cay_to_bool(value);
    } else if constexpr (detail::number<T> && std::integral<T>) {
        if (sizeof(T) == 8 && as<cay_resource>(value)) return T(get_native<T>(value));
        T number = static_cast<T>(cay_to_int(value));
        if (!cay_is_int(value) || !std::cmp_equal(+number, cay_to_int(value)))
            cay_bad_value_("cay::from_value", "an integer in the range of the C++ type", value);
        return T(number);
    } else if constexpr (detail::number<T>) {
        return static_cast<T>(cay_to_double(value));
    } else {
        return static_cast<const T &>(get_native<T>(value));
    }
}

namespace detail {

// Disposes of a resource at the end of a scope, so that its C++ object is destroyed promptly.
class scoped_resource {
  public:
    explicit scoped_resource(void *resource) : resource_(resource) {}
    scoped_resource(const scoped_resource &) = delete;
    scoped_resource &operator=(const scoped_resource &) = delete;
    ~scoped_resource() {
        if (resource_) cay_dispose(resource_);
    }

  private:
    void *resource_;
};

// A value about to be sent. Once it has been, only the receiver holds a moved C++ object.
class outgoing {
  public:
    template <class T>
    outgoing(std::in_place_t, T &&value)
        : value_(to_value(std::forward<T>(value))),
          owned_(boxed<std::decay_t<T>> ? value_ : nullptr) {}

    [[nodiscard]] void *get() const { return value_; }

  private:
    void *value_;
    scoped_resource owned_;
};

// from_value for the only receiver, which may move from it.
template <class T> T take_value(void *value) {
    if constexpr (boxed<T>) {
        T &object = get_native<T>(value);
        scoped_resource owned(value);
        return std::move(object);
    } else {
        return from_value<T>(value);
    }
}

template <class T> result<T> take_result(cay_status status, void *value) {
    if constexpr (std::is_void_v<T>)
        return check(status);
    else
        return check(status).transform([&] { return take_value<T>(value); });
}

} // namespace detail

// cay_freeze, for a managed pointer.
template <managed T> [[nodiscard]] result<const T *> freeze(const T *object) {
    void *frozen = nullptr;
    cay_status status = cay_freeze(object, &frozen);
    return detail::take_result<const T *>(status, frozen);
}

} // namespace cay

#endif
