// cay-search FILE: searches a text file as you type. Escape cancels a search, and Ctrl+Q quits.
#include "cay_engine.hpp"
#include "qt_pump.hpp"
#include "search_window.hpp"

#include <cay/cay.hpp>

#include <QApplication>
#include <QShortcut>
#include <QThread>

#include <cstdio>

namespace {

void run_window(const char *path) {
    qt_pump pump;
    std::unique_ptr<search_engine> engine = make_cay_engine();
    search_window window(*engine, path);
    QShortcut quit(QKeySequence("Ctrl+Q"), &window, QApplication::quit);
    window.show();
    QApplication::exec();
}

} // namespace

int main(int argc, char **argv) {
    QApplication application(argc, argv);
    if (argc != 2) {
        std::fputs("usage: cay-search FILE\n", stderr);
        return 2;
    }
    cay_attach_options options{};
    options.run.workers = std::max(1, QThread::idealThreadCount() - 1); // one core is the UI's
    cay::result<> end = cay::attach(options).and_then([&](cay::attachment isolate) {
        run_window(argv[1]);
        return isolate.detach();
    });
    if (!end) std::fprintf(stderr, "cay-search: %s\n", end.error().detail.c_str());
    return !end;
}
