// The scenario support of tests/isolate, for C++ tests. Include it after all standard headers, as
// cmocka defines macros such as fail().
#pragma once

#include <cay/cay.h>
#include <stdatomic.h>

extern "C" {
#include "tests/isolate/scenario.h"
}

// Logs an event when it is destroyed.
class event_on_exit {
  public:
    explicit event_on_exit(char event) : event_(event) {}
    event_on_exit(const event_on_exit &) = delete;
    event_on_exit &operator=(const event_on_exit &) = delete;
    ~event_on_exit() { log_event(event_); }

  private:
    char event_;
};
