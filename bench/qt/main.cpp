// cay-bench-qt cay|qtconcurrent FILE THREADS QUERY...: types each query into the window of
// cay-search, waits for its results, and prints as JSON how late the event loop ran meanwhile.
//
// A timerfd ticks every millisecond. A tick's lateness is the time from its deadline until the loop
// handles it, so a stall of n ms counts n times.
#include "cay_engine.hpp"
#include "qt_engine.hpp"
#include "qt_pump.hpp"
#include "search_window.hpp"

#include <QApplication>
#include <QKeyEvent>

#include <cstdio>
#include <span>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

namespace {

constexpr uint64_t TICK_PERIOD = CAY_MS(1);
constexpr uint64_t KEY_PERIOD = CAY_MS(60);

double get_percentile_ms(std::vector<uint64_t> samples, double fraction) {
    std::ranges::sort(samples);
    auto index = static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1));
    return static_cast<double>(samples.at(index)) / 1e6;
}

class typist {
  public:
    typist(search_window &window, std::span<char *> queries)
        : window_(window), input_(*window.findChild<QLineEdit *>()), queries_(queries) {
        QObject::connect(&ticks_, &QSocketNotifier::activated, [this] { handle_ticks(); });
        QObject::connect(&window, &QWidget::windowTitleChanged, &ticks_,
                         [this](const QString &title) { handle_title(title); });
    }
    ~typist() { close(timer_fd_); }

    void print_report(const char *engine_name) const {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        std::printf(
            "{\"engine\": \"%s\", \"matches\": %llu, \"load_ms\": %.0f, \"search_ms\": %.1f, "
            "\"late_p50_ms\": %.3f, \"late_p99_ms\": %.3f, \"late_max_ms\": %.3f, "
            "\"ticks\": %zu, \"peak_rss_mib\": %ld}\n",
            engine_name, match_count_, static_cast<double>(load_time_) / 1e6,
            get_percentile_ms(search_times_, 0.5), get_percentile_ms(lateness_, 0.5),
            get_percentile_ms(lateness_, 0.99), get_percentile_ms(lateness_, 1), lateness_.size(),
            usage.ru_maxrss / 1024);
    }

  private:
    void start_ticks() {
        load_time_ = cay_now() - started_at_;
        tick_deadline_ = cay_now() + CAY_MS(100); // after the first paint
        itimerspec schedule{{0, TICK_PERIOD},
                            {static_cast<time_t>(tick_deadline_ / CAY_SECONDS(1)),
                             static_cast<long>(tick_deadline_ % CAY_SECONDS(1))}};
        if (timerfd_settime(timer_fd_, TFD_TIMER_ABSTIME, &schedule, nullptr)) qFatal("timerfd");
    }

    void handle_ticks() {
        uint64_t count = 0, now = cay_now();
        if (read(timer_fd_, &count, sizeof count) < 0) return;
        for (; count--; tick_deadline_ += TICK_PERIOD)
            lateness_.push_back(now > tick_deadline_ ? now - tick_deadline_ : 0);
        if (queries_.empty() || now < key_at_ + KEY_PERIOD || !queries_[0][typed_count_]) return;
        key_at_ = now;
        if (!typed_count_) input_.selectAll();
        QKeyEvent key(QEvent::KeyPress, 0, {}, QChar(queries_[0][typed_count_++]));
        QApplication::sendEvent(&input_, &key);
    }

    void handle_title(const QString &title) {
        if (!load_time_ && input_.isReadOnly()) qFatal("%s", qPrintable(title));
        if (!load_time_) return start_ticks();
        if (queries_.empty() || queries_[0][typed_count_] || !title.contains(" lines with "))
            return;
        search_times_.push_back(cay_now() - key_at_);
        match_count_ += title.section(' ', 1, 1).toULongLong();
        typed_count_ = 0;
        queries_ = queries_.subspan(1);
        if (queries_.empty()) window_.close();
    }

    search_window &window_;
    QLineEdit &input_;
    std::span<char *> queries_;
    int timer_fd_ = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    QSocketNotifier ticks_{timer_fd_, QSocketNotifier::Read};
    uint64_t started_at_ = cay_now(), load_time_ = 0, tick_deadline_ = 0, key_at_ = 0;
    size_t typed_count_ = 0;
    unsigned long long match_count_ = 0;
    std::vector<uint64_t> lateness_, search_times_; // the second from a query's last keystroke
};

void measure_engine(search_engine &engine, std::span<char *> arguments) {
    search_window window(engine, arguments[2]);
    typist user(window, arguments.subspan(4));
    window.show();
    if (!QApplication::exec()) user.print_report(arguments[1]);
}

} // namespace

int main(int argc, char **argv) {
    QApplication application(argc, argv);
    std::span arguments(argv, static_cast<size_t>(argc));
    std::string_view engine_name = argc > 4 ? argv[1] : "";
    int thread_count = argc > 4 ? QString(argv[3]).toInt() : 0;
    if (thread_count < 1 || (engine_name != "cay" && engine_name != "qtconcurrent") ||
        std::ranges::any_of(arguments, [](const char *argument) { return !*argument; })) {
        std::fputs("usage: cay-bench-qt cay|qtconcurrent FILE THREADS QUERY...\n", stderr);
        return 2;
    }
    if (engine_name == "qtconcurrent") {
        measure_engine(*make_qt_engine(thread_count), arguments);
        return 0;
    }
    cay_attach_options options{};
    options.run.workers = static_cast<unsigned>(thread_count);
    if (cay_attach(&options)) qFatal("%s", cay_error_detail());
    {
        qt_pump pump;
        measure_engine(*make_cay_engine(), arguments);
    }
    return static_cast<int>(cay_detach());
}
