cay_test(io_streams streams.c harness.c DEBUG_MODES stress)
cay_test(io_sockets sockets.c harness.c DEBUG_MODES stress)
cay_test(io_watches watches.c harness.c)
