/* A TCP server on 127.0.0.1 that runs a script for each client, one client at a time. */
#ifndef TESTS_NATS_MOCK_SERVER_H
#define TESTS_NATS_MOCK_SERVER_H

#include "tests/nats/harness.h"
#include <pthread.h>

#define PLAIN_INFO "INFO {\"max_payload\":65536}\r\n"
#define TLS_INFO "INFO {\"max_payload\":65536,\"tls_required\":true}\r\n"

/* The client's socket is closed afterwards. */
typedef void mock_script(int client, void *context);

typedef struct mock_server {
    tcp_port port;
    char url[48];
    mock_script *script;
    void *context;
    atomic_int client_count;
    pthread_t thread;
} mock_server;

void mock_server_start(mock_server *self, tcp_port port, mock_script *script, void *context);

/* Stops listening and waits for the script. The port stays reserved. */
void mock_server_stop(mock_server *self);
void mock_server_destroy(mock_server *self);

/* For scripts. */
void send_text(int client, const char *text);
bool wait_for_input(int client, const char *text); /* false at the end of the input */
void wait_for_end_of_input(int client);

#endif
