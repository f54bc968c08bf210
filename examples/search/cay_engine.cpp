// Loads and freezes a document in a job, and searches its sections with a parallel reduction.
#include "cay_engine.hpp"

#include <cay/cay.hpp>

#include <fstream>
#include <system_error>

CAY_RECORD(section, CAY_REF(cay_list, lines), CAY_FIELD(size_t, first_line_number));
CAY_RECORD(document, CAY_REF(cay_list, sections), CAY_FIELD(size_t, line_count));
CAY_RECORD(match, CAY_REF(cay_string, line), CAY_FIELD(size_t, line_number));
CAY_RECORD(match_set, CAY_REF(cay_list, listed), CAY_FIELD(size_t, count));

namespace {

// In a worker. An exception fails the job, and a cancellation closes the file.
const document *load_document(const std::string &path) {
    std::ifstream file(path);
    document *loaded = cay::make<document>();
    cay_set(loaded, sections, cay_list_new());
    section *last = nullptr;
    for (std::string line; std::getline(file, line); loaded->line_count++) {
        if (loaded->line_count % LINES_PER_SECTION == 0) {
            last = cay::make<section>();
            last->first_line_number = loaded->line_count + 1;
            cay_set(last, lines, cay_list_new());
            cay_list_push(loaded->sections, last);
        }
        cay_list_push(last->lines, cay::to_value(line));
    }
    if (!file.eof()) throw std::system_error(errno, std::generic_category(), path);
    cay::result<const document *> frozen = cay::freeze(loaded);
    if (!frozen) throw std::runtime_error(frozen.error().detail);
    return *frozen;
}

// In a worker. The matches refer to the frozen lines, so no text is copied back.
match_set *search_section(const section *part, const std::string &query) {
    match_set *matches = cay::make<match_set>();
    cay_set(matches, listed, cay_list_new());
    size_t line_number = part->first_line_number;
    for (cay_string *line : cay::view<cay_string *>(part->lines)) {
        if (line_matches(cay_chars(line), query) && ++matches->count <= MAX_LISTED_LINES) {
            match *found = cay::make<match>();
            found->line_number = line_number;
            cay_set(found, line, line);
            cay_list_push(matches->listed, found);
        }
        line_number++;
    }
    return matches;
}

match_set *merge_matches(match_set *earlier, match_set *later) {
    earlier->count += later->count;
    size_t free_count = MAX_LISTED_LINES - cay_length(earlier->listed);
    for (match *found : cay::view<match *>(later->listed) | std::views::take(free_count))
        cay_list_push(earlier->listed, found);
    return earlier;
}

search_results convert_matches(const match_set *matches) {
    if (!matches) return {}; // the document is empty
    search_results results{.match_count = matches->count, .lines = {}};
    for (match *found : cay::view<match *>(matches->listed))
        results.lines.push_back({found->line_number, cay::from_value<std::string>(found->line)});
    return results;
}

class cay_engine final : public search_engine {
  public:
    void load(const std::string &path, callback<size_t> done) override {
        auto keep_document = [this, done](cay::result<const document *> loaded) {
            if (!loaded) return done(std::unexpected(loaded.error().detail));
            sections_ = cay::view<const section *>((*loaded)->sections);
            done((*loaded)->line_count);
        };
        if (auto started = cay::offload(path, load_document, keep_document); !started)
            done(std::unexpected(started.error().detail));
    }

    void start_search(const std::string &query, std::function<void(int)> on_progress,
                      callback<search_results> done) override {
        cancel_search();
        cay::result<cay::task> started = cay::parallel_reduce(
            sections_, nullptr,
            [query](const section *part) { return search_section(part, query); }, merge_matches,
            [done](cay::result<match_set *> matches) {
                if (matches)
                    done(convert_matches(*matches));
                else if (matches.error().status != CAY_CANCELLED)
                    done(std::unexpected(matches.error().detail));
            },
            [this, on_progress](size_t searched_count) {
                on_progress(static_cast<int>(100 * searched_count / sections_.size()));
            });
        if (started)
            search_ = *started;
        else
            done(std::unexpected(started.error().detail));
    }

    void cancel_search() override { search_.cancel(); }

  private:
    cay::view<const section *> sections_; // holds the frozen document
    cay::task search_{};
};

} // namespace

std::unique_ptr<search_engine> make_cay_engine() { return std::make_unique<cay_engine>(); }
