/* The floor for cay-cache: a bare libuv server that parses nothing and answers each '*' with PONG.
 * Usage: libuv_pong --bind ADDRESS --port PORT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define PONG "+PONG\r\n"

static char input[1 << 16], output[sizeof input * sizeof PONG];

static void on_allocate(uv_handle_t *client, size_t suggested_size, uv_buf_t *buffer) {
    *buffer = uv_buf_init(input, sizeof input);
}

static void free_client(uv_handle_t *client) { free(client); }

static void received(uv_stream_t *client, ssize_t length, const uv_buf_t *buffer) {
    uv_buf_t replies = uv_buf_init(output, 0);
    for (ssize_t i = 0; i < length; i++) {
        if (input[i] != '*') continue;
        memcpy(output + replies.len, PONG, sizeof PONG);
        replies.len += strlen(PONG);
    }
    if (length < 0 || (replies.len && uv_try_write(client, &replies, 1) != (int)replies.len))
        uv_close((uv_handle_t *)client, free_client);
}

static void connected(uv_stream_t *listener, int status) {
    uv_tcp_t *client = malloc(sizeof *client);
    if (!client || uv_tcp_init(listener->loop, client) || uv_accept(listener, (void *)client))
        abort();
    uv_tcp_nodelay(client, 1);
    uv_read_start((uv_stream_t *)client, on_allocate, received);
}

int main(int argc, char **argv) {
    uv_tcp_t listener;
    struct sockaddr_in address;
    if (argc != 5 || uv_ip4_addr(argv[2], (int)strtol(argv[4], NULL, 10), &address) ||
        uv_tcp_init(uv_default_loop(), &listener) || uv_tcp_bind(&listener, (void *)&address, 0) ||
        uv_listen((uv_stream_t *)&listener, SOMAXCONN, connected)) {
        fputs("libuv_pong: cannot listen; it takes --bind ADDRESS --port PORT\n", stderr);
        return 1;
    }
    printf("listening on %s:%s\n", argv[2], argv[4]);
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
