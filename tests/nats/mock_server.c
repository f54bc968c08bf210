/* The accept loop of a mock server, and the helpers of its scripts. */
#include "tests/nats/mock_server.h"

#include <errno.h>
#include <unistd.h>

static void *accept_clients(void *context) {
    mock_server *self = context;
    for (int client; (client = TEMP_FAILURE_RETRY(
                          accept4(self->port.fd, nullptr, nullptr, SOCK_CLOEXEC))) >= 0;) {
        self->client_count++;
        self->script(client, self->context);
        close(client);
    }
    return nullptr;
}

void mock_server_start(mock_server *self, tcp_port port, mock_script *script, void *context) {
    *self = (mock_server){.port = port, .script = script, .context = context};
    snprintf(self->url, sizeof self->url, "nats://127.0.0.1:%d", port.number);
    CHECK(!listen(port.fd, 16) && !pthread_create(&self->thread, nullptr, accept_clients, self));
}

void mock_server_stop(mock_server *self) {
    shutdown(self->port.fd, SHUT_RDWR);
    pthread_join(self->thread, nullptr);
}

void mock_server_destroy(mock_server *self) {
    mock_server_stop(self);
    close(self->port.fd);
}

void send_text(int client, const char *text) { send(client, text, strlen(text), MSG_NOSIGNAL); }

bool wait_for_input(int client, const char *text) {
    for (const char *next = text; *next;) {
        char byte;
        if (TEMP_FAILURE_RETRY(recv(client, &byte, 1, 0)) != 1) return false;
        next = byte == *next ? next + 1 : text + (byte == *text);
    }
    return true;
}

void wait_for_end_of_input(int client) {
    char input[1024];
    while (TEMP_FAILURE_RETRY(recv(client, input, sizeof input, 0)) > 0) continue;
}
