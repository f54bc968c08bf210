/* Support for the codec's tests: a record with every kind of field, and the properties that a
 * decoded graph must have. */
#ifndef TESTS_CBOR_GRAPHS_H
#define TESTS_CBOR_GRAPHS_H

#include <cay/cbor.h>

CAY_RECORD(node, CAY_REF(node, next), CAY_REF(cay_string, name), CAY_REF(void, any),
           CAY_REF(cay_array, array), CAY_FIELD(bool, flag), CAY_FIELD(int8_t, i8),
           CAY_FIELD(uint16_t, u16), CAY_FIELD(int32_t, i32), CAY_FIELD(int64_t, i64),
           CAY_FIELD(uint64_t, u64), CAY_FIELD(float, f32), CAY_FIELD(double, f64),
           CAY_FIELD(cay_port, port));

/* Options that allow `node`. */
cay_cbor_options get_node_options(size_t max_bytes, size_t max_objects);

/* Parses pairs of hex digits, and 'quoted' strings of under 24 bytes, which become CBOR text. */
cay_bytes *parse_hex(const char *notation);

/* Whether the graphs have the same contents and the same sharing. Map entries whose keys compare by
 * identity cannot be matched, and are only counted. */
bool are_isomorphic(void *left, void *right);

/* Whether each reference in the graph is NULL or of its field's type. */
bool is_well_typed(void *root);

#endif
