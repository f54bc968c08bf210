// Statuses as std::expected, and times as std::chrono durations.
#ifndef CAY_CPP_RESULT_HPP
#define CAY_CPP_RESULT_HPP

#include <cay/cay.h>

#include <chrono>
#include <expected>
#include <string>

namespace cay {

struct error {
    cay_status status;
    std::string detail; // cay_error_detail()
};

template <class T = void> using result = std::expected<T, error>;

// The result for a status that a C function has just returned.
[[nodiscard]] inline result<> check(cay_status status) {
    if (status == CAY_OK) return {};
    return std::unexpected(error{status, cay_error_detail()});
}

// A parameter that takes any duration. A negative one is 0; 292 years or more is forever.
class duration {
  public:
    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> value) {
        using std::chrono::nanoseconds;
        if (std::chrono::duration<long double>(value) >= nanoseconds::max())
            nanoseconds_ = CAY_FOREVER;
        else if (value > value.zero())
            nanoseconds_ = static_cast<uint64_t>(std::chrono::ceil<nanoseconds>(value).count());
    }

    [[nodiscard]] constexpr uint64_t nanoseconds() const { return nanoseconds_; }

  private:
    uint64_t nanoseconds_ = 0;
};

// Not `forever`, which is a macro in Qt.
inline constexpr duration no_timeout = std::chrono::hours::max();

} // namespace cay

#endif
