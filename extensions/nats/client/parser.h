/* Parses the operations that a NATS server sends. It keeps no state and does not allocate. */
#ifndef NATS_CLIENT_PARSER_H
#define NATS_CLIENT_PARSER_H

#include <cay/cay.h>

/* An INFO lists every server of a cluster, so it is far longer than other control lines. */
enum { MAX_CONTROL_LINE_BYTES = 256 << 10 };

typedef enum operation_kind { OP_MSG, OP_PING, OP_PONG, OP_OK, OP_ERR, OP_INFO } operation_kind;

/* The spans point into the input. */
typedef struct operation {
    operation_kind kind;
    size_t size;             /* of the whole operation in the input */
    cay_span payload;        /* of MSG; the JSON of INFO; the unquoted text of -ERR */
    cay_span subject, reply; /* of MSG; `reply` may be empty */
    uint64_t subscription_id;
} operation;

typedef enum parse_result { PARSE_OK, PARSE_INCOMPLETE, PARSE_ERROR } parse_result;

/* Parses the first operation of `bytes`. PARSE_ERROR sets cay_error_detail(). */
parse_result parser_read(const char *bytes, size_t length, size_t max_payload, operation *parsed);

#endif
