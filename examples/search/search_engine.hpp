// What the window needs from a search. bench/qt implements it a second time, on QtConcurrent.
#pragma once

#include <cstring>
#include <expected>
#include <functional>
#include <string>
#include <vector>

constexpr size_t LINES_PER_SECTION = 2048; // the unit of work, of progress and of cancellation
constexpr size_t MAX_LISTED_LINES = 200;

struct listed_line {
    size_t number; // from 1
    std::string text;
};

struct search_results {
    size_t match_count = 0;         // of lines
    std::vector<listed_line> lines; // the first MAX_LISTED_LINES of them
};

inline bool line_matches(const char *line, const std::string &query) {
    return strcasestr(line, query.c_str()) != nullptr;
}

// Every callback runs on the UI thread. An error is a message for the user.
class search_engine {
  public:
    template <class T> using callback = std::function<void(std::expected<T, std::string>)>;

    virtual ~search_engine() = default;

    // `done` gets the number of lines.
    virtual void load(const std::string &path, callback<size_t> done) = 0;

    // Cancels the previous search, whose callbacks are then not called.
    virtual void start_search(const std::string &query,
                              std::function<void(int percent)> on_progress,
                              callback<search_results> done) = 0;
    virtual void cancel_search() = 0;
};
