// The search on Cay: a frozen document that workers read in place.
#pragma once

#include "search_engine.hpp"

#include <memory>

// The calling thread must be an isolate, and must not pump once the engine is destroyed.
std::unique_ptr<search_engine> make_cay_engine();
