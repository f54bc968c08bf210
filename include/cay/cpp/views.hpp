// Ranges over strings, bytes, arrays, lists and maps. Each holds its object, as a ref does.
#ifndef CAY_CPP_VIEWS_HPP
#define CAY_CPP_VIEWS_HPP

#include <cay/cpp/values.hpp>

#include <ranges>

namespace cay {

// The characters of a string. NULL is empty.
class text : public std::ranges::view_interface<text> {
  public:
    text() = default;
    text(const cay_string *string) : string_(string) {}

    [[nodiscard]] const cay_string *get() const { return string_; }
    [[nodiscard]] const char *c_str() const { return string_ ? cay_chars(get()) : ""; }
    [[nodiscard]] const char *begin() const { return c_str(); }
    [[nodiscard]] const char *end() const { return begin() + (string_ ? cay_length(get()) : 0); }
    operator std::string_view() const { return {begin(), end()}; }
    friend bool operator==(const text &left, std::string_view right) {
        return std::string_view(left) == right;
    }

  private:
    ref<const cay_string> string_;
};

// The contents of bytes or a buffer, as an array of T. Sending a buffer empties its spans.
template <class T = uint8_t> class span : public std::ranges::view_interface<span<T>> {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 8,
                  "cay::span: T must be trivially copyable, and aligned to at most 8 bytes");

  public:
    span() = default;
    explicit span(const void *object) : object_(object) {}

    [[nodiscard]] const void *get() const { return object_; }
    [[nodiscard]] T *begin() const {
        return object_ ? reinterpret_cast<T *>(cay_data(get())) : nullptr;
    }
    [[nodiscard]] T *end() const { return begin() + (object_ ? cay_length(get()) / sizeof(T) : 0); }

  private:
    ref<const void> object_;
};

// New bytes for `count` zeroed elements.
template <class T> [[nodiscard]] span<T> make_span(size_t count) {
    return span<T>(cay_bytes_new(count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T)));
}

// The values of an array or list, each converted by from_value<T>. Iterators are indexes, so they
// stay valid while a list grows.
template <class T = void *> class view : public std::ranges::view_interface<view<T>> {
    struct element_reader {
        const void *sequence = nullptr;
        decltype(auto) operator()(size_t index) const {
            const cay_list *list = as<cay_list>(sequence);
            return from_value<T>(
                list ? cay_list_get(list, index)
                     : cay_array_get(static_cast<const cay_array *>(sequence), index));
        }
    };
    using indexes = std::ranges::iota_view<ptrdiff_t>;
    using elements = std::ranges::transform_view<indexes, element_reader>;

  public:
    view() = default;
    explicit view(const void *sequence)
        : sequence_(sequence), elements_(indexes(0), element_reader{sequence}) {
        if (sequence && !as<cay_array>(sequence) && !as<cay_list>(sequence))
            cay_bad_value_("cay::view", "a cay_array or a cay_list", sequence);
    }

    [[nodiscard]] const void *get() const { return sequence_; }
    [[nodiscard]] size_t size() const { return sequence_ ? cay_length(get()) : 0; }
    [[nodiscard]] auto begin() const { return elements_.begin(); }
    [[nodiscard]] auto end() const { return begin() + static_cast<ptrdiff_t>(size()); }
    decltype(auto) operator[](size_t index) const { return element_reader{sequence_}(index); }

  private:
    ref<const void> sequence_;
    elements elements_;
};

// The entries of a map as pairs, under the rules of cay_map_next.
template <class Key = void *, class Value = void *>
class entries : public std::ranges::view_interface<entries<Key, Value>> {
  public:
    class iterator {
      public:
        using value_type = std::pair<Key, Value>;
        using difference_type = ptrdiff_t;

        explicit iterator(const cay_map *map) : map_(map) { ++*this; }
        value_type operator*() const { return {from_value<Key>(key_), from_value<Value>(value_)}; }
        iterator &operator++() {
            if (map_ && !cay_map_next(map_, &position_, &key_, &value_)) map_ = nullptr;
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t) const { return !map_; }

      private:
        const cay_map *map_;
        uint64_t position_ = 0;
        void *key_ = nullptr, *value_ = nullptr;
    };

    entries() = default;
    explicit entries(const cay_map *map) : map_(map) {}

    [[nodiscard]] const cay_map *get() const { return map_; }
    [[nodiscard]] size_t size() const { return map_ ? cay_length(get()) : 0; }
    [[nodiscard]] iterator begin() const { return iterator(map_); }
    [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  private:
    ref<const cay_map> map_;
};

} // namespace cay

#endif
