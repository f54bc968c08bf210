// Cay for C++23: references, views, std::expected, std::chrono and lambdas over the C API, which it
// also includes. Each function has the contract of the C function with the same name.
#ifndef CAY_CAY_HPP
#define CAY_CAY_HPP

#if __cplusplus <= 202002L
#error "<cay/cay.hpp> needs C++23; <cay/cay.h> works from C++11"
#endif

#include <cay/cpp/isolates.hpp>
#include <cay/cpp/jobs.hpp>
#include <cay/cpp/ref.hpp>
#include <cay/cpp/result.hpp>
#include <cay/cpp/tasks.hpp>
#include <cay/cpp/values.hpp>
#include <cay/cpp/views.hpp>

#endif
