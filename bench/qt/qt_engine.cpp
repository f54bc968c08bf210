// Searches shared sections of std::string with QtConcurrent::mappedReduced.
#include "qt_engine.hpp"

#include <QFutureWatcher>
#include <QtConcurrentMap>
#include <QtConcurrentRun>

#include <fstream>

namespace {

struct section {
    size_t first_line_number;
    std::vector<std::string> lines;
};

// Like Cay's, a partial result refers to its lines and does not copy them.
struct match_set {
    size_t count = 0;
    std::vector<std::pair<size_t, const std::string *>> listed;
};

QList<section> load_sections(const std::string &path) {
    std::ifstream file(path);
    QList<section> sections;
    size_t line_count = 0;
    for (std::string line; std::getline(file, line); line_count++) {
        if (line_count % LINES_PER_SECTION == 0) sections.append(section{line_count + 1, {}});
        sections.last().lines.push_back(line);
    }
    return sections;
}

match_set search_section(const section &part, const std::string &query) {
    match_set matches;
    for (size_t i = 0; i < part.lines.size(); i++)
        if (line_matches(part.lines[i].c_str(), query) && ++matches.count <= MAX_LISTED_LINES)
            matches.listed.emplace_back(part.first_line_number + i, &part.lines[i]);
    return matches;
}

void merge_matches(match_set &earlier, const match_set &later) {
    earlier.count += later.count;
    for (size_t i = 0; i < later.listed.size() && earlier.listed.size() < MAX_LISTED_LINES; i++)
        earlier.listed.push_back(later.listed[i]);
}

class qt_engine final : public search_engine {
  public:
    explicit qt_engine(int thread_count) {
        pool_.setMaxThreadCount(thread_count);
        QObject::connect(&watcher_, &QFutureWatcherBase::progressValueChanged, [this](int count) {
            if (!watcher_.isCanceled())
                on_progress_(static_cast<int>(100L * count / sections_.size()));
        });
        QObject::connect(&watcher_, &QFutureWatcherBase::finished, [this] { deliver_results(); });
    }

    void load(const std::string &path, callback<size_t> done) override {
        QtConcurrent::run(&pool_, load_sections, path)
            .then(&watcher_, [this, done](const QList<section> &sections) {
                sections_ = sections;
                size_t line_count = 0;
                for (const section &part : sections) line_count += part.lines.size();
                done(line_count);
            });
    }

    void start_search(const std::string &query, std::function<void(int)> on_progress,
                      callback<search_results> done) override {
        cancel_search();
        on_progress_ = std::move(on_progress);
        done_ = std::move(done);
        watcher_.setFuture(QtConcurrent::mappedReduced<match_set>(
            &pool_, sections_, [query](const section &part) { return search_section(part, query); },
            merge_matches, QtConcurrent::OrderedReduce));
    }

    void cancel_search() override { watcher_.cancel(); }

  private:
    void deliver_results() {
        if (watcher_.isCanceled()) return;
        match_set matches = watcher_.result();
        search_results results{.match_count = matches.count, .lines = {}};
        for (auto [number, line] : matches.listed) results.lines.push_back({number, *line});
        done_(std::move(results));
    }

    QList<section> sections_;
    QThreadPool pool_;
    QFutureWatcher<match_set> watcher_;
    std::function<void(int)> on_progress_;
    callback<search_results> done_;
};

} // namespace

std::unique_ptr<search_engine> make_qt_engine(int thread_count) {
    return std::make_unique<qt_engine>(thread_count);
}
