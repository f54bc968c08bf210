// Starts a search at each keystroke, and shows its progress and results.
#include "search_window.hpp"

#include <QGridLayout>

search_window::search_window(search_engine &engine, const std::string &path) : engine_(engine) {
    auto *grid = new QGridLayout(this);
    grid->addWidget(&query_, 0, 0);
    grid->addWidget(&progress_, 0, 1);
    grid->addWidget(&cancel_, 0, 2);
    grid->addWidget(&list_, 1, 0, 1, 3);
    resize(720, 400);
    query_.setPlaceholderText("Search");
    query_.setReadOnly(true);
    cancel_.setShortcut(Qt::Key_Escape);
    cancel_.setFocusPolicy(Qt::NoFocus);
    list_.setModel(&lines_);
    list_.setUniformItemSizes(true);
    list_.setEditTriggers(QListView::NoEditTriggers);
    connect(&query_, &QLineEdit::textChanged, this, [this] { start_search(); });
    connect(&cancel_, &QPushButton::clicked, this, [this] { cancel_search(); });
    // QProgressBar::setValue paints at once, so it is not called for every report.
    progress_timer_.callOnTimeout([this] { progress_.setValue(percent_); });
    progress_timer_.setInterval(50);

    show_status("loading");
    engine_.load(path, [this](const std::expected<size_t, std::string> &line_count) {
        if (!line_count) return show_status(QString::fromStdString(line_count.error()));
        line_count_ = *line_count;
        query_.setReadOnly(false);
        start_search();
    });
}

void search_window::start_search() {
    percent_ = 0;
    if (query_.text().isEmpty()) {
        engine_.cancel_search();
        lines_.setStringList({});
        return show_status(QString("%1 lines").arg(line_count_));
    }
    show_status("searching", true);
    engine_.start_search(
        query_.text().toStdString(), [this](int percent) { percent_ = percent; },
        [this](const std::expected<search_results, std::string> &results) {
            if (!results) return show_status(QString::fromStdString(results.error()));
            show_results(*results);
        });
}

void search_window::cancel_search() {
    engine_.cancel_search();
    show_status(QString("cancelled at %1%").arg(percent_));
}

void search_window::show_results(const search_results &results) {
    QStringList rows;
    for (const listed_line &line : results.lines)
        rows.append(QString::number(line.number) + ": " + QString::fromStdString(line.text));
    lines_.setStringList(rows);
    QString status = QString("%1 lines with \"%2\"").arg(results.match_count).arg(query_.text());
    if (!results.lines.empty()) status += QString(", from line %1").arg(results.lines[0].number);
    show_status(status);
}

void search_window::show_status(const QString &status, bool is_searching) {
    setWindowTitle("cay-search: " + status);
    cancel_.setEnabled(is_searching);
    if (!is_searching) {
        progress_timer_.stop();
        progress_.setValue(percent_);
    } else if (!progress_timer_.isActive()) {
        progress_timer_.start();
    }
}
