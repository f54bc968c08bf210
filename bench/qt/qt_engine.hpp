// The search of cay-search on QtConcurrent, for comparison.
#pragma once

#include "search_engine.hpp"

#include <memory>

std::unique_ptr<search_engine> make_qt_engine(int thread_count);
