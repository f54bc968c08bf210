// The window: a query, a progress bar, a cancel button and the matching lines.
#pragma once

#include "search_engine.hpp"

#include <QLineEdit>
#include <QListView>
#include <QProgressBar>
#include <QPushButton>
#include <QStringListModel>
#include <QTimer>
#include <QWidget>

// Its title shows the state of the search.
class search_window : public QWidget {
  public:
    search_window(search_engine &engine, const std::string &path);

  private:
    void start_search();
    void cancel_search();
    void show_results(const search_results &results);
    void show_status(const QString &status, bool is_searching = false);

    search_engine &engine_;
    size_t line_count_ = 0;
    int percent_ = 0;
    QTimer progress_timer_;
    QStringListModel lines_;
    QLineEdit query_;
    QProgressBar progress_;
    QPushButton cancel_{"Cancel"};
    QListView list_;
};
