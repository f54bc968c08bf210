/* A NATS server for tests that do not use the scenario harness. */
#ifndef TESTS_NATS_SHARED_SERVER_H
#define TESTS_NATS_SHARED_SERVER_H

/* Starts a server on 127.0.0.1 that is killed when the process exits, and returns its URL. */
const char *shared_server_start(void);

#endif
