/* Subjects, packets, frames and results, as docs/wire.md specifies them. */
#ifndef NATS_WIRE_H
#define NATS_WIRE_H

#include "extensions/cbor/codec.h"
#include "extensions/cbor/item.h"
#include "extensions/nats/client/dialer.h"

#define WIRE_PREFIX "cay.1."
#define WIRE_QUEUE_GROUP "cay"

/* 128 random bits, which identify a connection (a node) or one of its ports. */
typedef struct token {
    uint8_t bytes[16];
} token;

typedef struct port_address {
    token node, port;
} port_address;

static_assert(sizeof(port_address) == PORT_ADDRESS_BYTES);

enum {
    NODE_SUBJECT_BYTES = sizeof WIRE_PREFIX "node." + 2 * sizeof(token),
    NAME_SUBJECT_BYTES = sizeof WIRE_PREFIX "name..find" + 3 * (size_t)CAY_NATS_MAX_NAME_BYTES,
    MAX_PACKET_HEADER_BYTES = 3 + sizeof(token) + 4 * (size_t)ITEM_HEAD_MAX_BYTES,
    MAX_FRAME_HEADER_BYTES = 5 * ITEM_HEAD_MAX_BYTES,
    MAX_RESULT_BYTES = DETAIL_BYTES + 64,
    /* What a message takes of its channel's window, in addition to its encoded size. */
    MESSAGE_COST = 32
};

void wire_format_node_subject(char subject[NODE_SUBJECT_BYTES], const token *node);

/* `suffix` is "find", "call" or "*". */
void wire_format_name_subject(char subject[NAME_SUBJECT_BYTES], const char *name,
                              const char *suffix);

typedef enum packet_kind {
    PACKET_DATA,
    PACKET_PROBE, /* data that must be acknowledged at once */
    PACKET_RESET,
    PACKET_FIND,
    PACKET_FOUND
} packet_kind;

typedef struct packet {
    uint64_t kind;
    token source;
    union {
        struct {
            uint64_t session_id, peer_session_id, offset, acknowledged;
        };
        struct {
            uint64_t request_id, is_shared;
        };
        uint64_t numbers[4];
    };
    reader payload;
} packet;

/* Stores all but the payload, and returns its size. */
size_t wire_store_packet_header(uint8_t destination[MAX_PACKET_HEADER_BYTES], const packet *header);
bool wire_read_packet(cay_span message, packet *parsed);

typedef enum frame_kind {
    FRAME_OPEN,
    FRAME_SEND,
    FRAME_CALL,
    FRAME_CREDIT,
    FRAME_CLOSED,
    FRAME_REPLY,
    FRAME_FAILED,
    FRAME_CANCEL,
    FRAME_DRAIN
} frame_kind;

typedef struct frame {
    uint64_t kind;
    uint64_t channel_id;
    union {
        uint64_t call_id, credit;
    };
    uint64_t size;
    const uint8_t *body; /* nullptr if it is above the size limit, and so was discarded */
} frame;

/* Needs MAX_FRAME_HEADER_BYTES at `cursor`, and returns the end of the header. */
static inline uint8_t *wire_store_frame_header(uint8_t *cursor, const frame *header) {
    cursor = item_store_head(cursor, ITEM_ARRAY, 4);
    cursor = item_store_head(cursor, ITEM_UINT, header->kind);
    cursor = item_store_head(cursor, ITEM_UINT, header->channel_id);
    cursor = item_store_head(cursor, ITEM_UINT, header->call_id);
    return item_store_head(cursor, ITEM_UINT, header->size);
}

typedef enum frame_status { FRAME_OK, FRAME_INCOMPLETE, FRAME_MALFORMED } frame_status;

frame_status wire_read_frame_header(reader *input, frame *parsed);

/* How a port or a call ended. */
typedef struct wire_result {
    cay_status status;
    char detail[DETAIL_BYTES];
} wire_result;

wire_result wire_make_result(cay_status status, const char *detail);

/* Starts [status, what follows]. */
void wire_put_status(vector *output, cay_status status);
void wire_put_result(vector *output, const wire_result *result);

/* An unreadable result is CAY_FAILED. */
wire_result wire_read_result(const frame *source);

/* As codec_decode, but bad input is CAY_UNSENDABLE. */
[[nodiscard]] cay_status wire_decode_message(const codec *config, const void *data, size_t size,
                                             void **value);

#endif
