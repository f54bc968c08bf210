// Pumps the calling thread's isolate from Qt's event loop.
#pragma once

#include <cay/cay.h>

#include <QCoreApplication>
#include <QSocketNotifier>
#include <QTimer>

#include <algorithm>

// Create it after cay_attach, and destroy it before cay_detach. If the isolate fails, the
// application quits, and cay_detach returns the reason.
class qt_pump {
  public:
    qt_pump() {
        int descriptor = -1;
        if (cay_pump_descriptor(&descriptor)) qFatal("%s", cay_error_detail());
        notifier_.setSocket(descriptor);
        notifier_.setEnabled(true);
        timer_.setSingleShot(true);
        timer_.setTimerType(Qt::PreciseTimer);
        QObject::connect(&notifier_, &QSocketNotifier::activated, [this] { run_callbacks(); });
        QObject::connect(&timer_, &QTimer::timeout, [this] { run_callbacks(); });
        timer_.start(0);
    }

  private:
    void run_callbacks() {
        if (cay_pump(CAY_MS(1))) QCoreApplication::exit(1);
        uint64_t timeout = std::min(cay_pump_timeout(), CAY_SECONDS(3600));
        timer_.start(static_cast<int>((timeout + CAY_MS(1) - 1) / CAY_MS(1)));
    }

    QSocketNotifier notifier_{QSocketNotifier::Read};
    QTimer timer_;
};
