// cay::ref, the pointer to a managed object that is safe outside the stack.
#ifndef CAY_CPP_REF_HPP
#define CAY_CPP_REF_HPP

#include <cay/cay.h>

#include <concepts>
#include <memory>
#include <utility>

namespace cay {

// A CAY_RECORD or a built-in object type.
template <class T>
concept managed = requires(const T *object) {
    { cay_get_type_header_(object) } -> std::same_as<uint64_t>;
};

namespace detail {

// C++23 cannot list a lambda's captures, but its layout shows them: two subobjects of one empty
// type never share an address. Every ref has a ref_marker base. A marker_comb has one at each word,
// and is empty, so it overlaps any object that contains no ref, and no other.
struct alignas(void *) ref_marker {};
template <size_t> struct indexed_marker : ref_marker {};
template <class> struct marker_comb;
template <size_t... Indexes>
struct marker_comb<std::index_sequence<Indexes...>> : indexed_marker<Indexes>... {};

template <class T> struct overlap_probe {
    static constexpr size_t word_count = sizeof(T) / sizeof(void *);
    T object;
    [[no_unique_address]] marker_comb <
        std::make_index_sequence<word_count<128 ? word_count : 128>> markers;
};

// Whether a T has a ref among its first 128 words, or is a standard container or smart pointer of
// something that has. `Depth` ends the recursion for a container of itself.
template <class T, int Depth = 5> consteval bool contains_ref() {
    if constexpr (requires { sizeof(T); } && Depth > 0) {
        if constexpr (std::is_class_v<T> && !std::is_abstract_v<T> &&
                      alignof(T) >= alignof(void *)) {
            if constexpr (sizeof(overlap_probe<T>) > sizeof(T))
                return true;
            else if constexpr (requires { typename T::value_type; })
                return contains_ref<typename T::value_type, Depth - 1>();
            else if constexpr (requires { typename T::element_type; })
                return contains_ref<typename T::element_type, Depth - 1>();
            else if constexpr (requires { typename T::second_type; })
                return contains_ref<typename T::second_type, Depth - 1>();
        }
    }
    return false;
}

} // namespace detail

// Keeps an object alive and in place, as cay_retain does: for members, containers, globals and
// captures. A local variable or a parameter needs only a plain pointer. It converts to one, so C
// functions and cay_set take it as it is. Only the object's isolate may copy or dereference it; any
// thread may move or destroy it, also after that isolate has ended. `ref<void>` holds any value.
template <class T> class ref : detail::ref_marker {
  public:
    constexpr ref() noexcept = default;
    ref(T *object) : object_(static_cast<T *>(cay_retain(cay_unqualify_(object)))) {}
    ref(const ref &other) : ref(other.object_) {}
    ref(ref &&other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
    template <class U>
        requires std::convertible_to<U *, T *>
    ref(const ref<U> &other) : ref(other.get()) {}
    ~ref() { cay_release(cay_unqualify_(object_)); }

    ref &operator=(ref other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }

    [[nodiscard]] T *get() const noexcept { return object_; }
    operator T *() const noexcept { return object_; }
    T *operator->() const noexcept { return object_; }
    std::add_lvalue_reference_t<T> operator*() const noexcept { return *object_; }

  private:
    T *object_ = nullptr;
};

// cay_new and cay_as, for templates.
template <managed T> [[nodiscard]] T *make() {
    uint64_t header = cay_get_type_header_(static_cast<const T *>(nullptr));
    return static_cast<T *>(cay_allocate_zeroed_(header, sizeof(T), false));
}
template <> [[nodiscard]] inline cay_list *make() { return cay_list_new(); }
template <> [[nodiscard]] inline cay_map *make() { return cay_map_new(); }

template <managed T> [[nodiscard]] T *as(const void *value) {
    return static_cast<T *>(cay_as_(cay_get_type_header_(static_cast<const T *>(nullptr)), value));
}

} // namespace cay

// NOLINTNEXTLINE(bugprone-std-namespace-modification): it depends on a program-defined type
template <class T> struct std::hash<cay::ref<T>> {
    size_t operator()(const cay::ref<T> &object) const noexcept {
        return std::hash<T *>{}(object.get());
    }
};

#endif
