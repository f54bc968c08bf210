/* Programs that must not compile, in C or in C++, each beside a correct variant. */
#include <cay/cay.h>

CAY_RECORD(node, CAY_REF(node, next), CAY_REF(cay_string, name), CAY_REF(void, any),
           CAY_FIELD(long, weight), CAY_RAW(void *, foreign));

typedef node *node_pointer;
struct wrapper {
    node *inside;
};

#ifdef MISTAKE_POINTER_AS_FIELD
CAY_RECORD(a, CAY_FIELD(int *, value));
#else
CAY_RECORD(a, CAY_RAW(int *, value));
#endif

#ifdef MISTAKE_REFERENCE_AS_FIELD
CAY_RECORD(b, CAY_FIELD(node *, value));
#else
CAY_RECORD(b, CAY_REF(node, value));
#endif

#ifdef MISTAKE_HIDDEN_POINTER_AS_FIELD
CAY_RECORD(c, CAY_FIELD(node_pointer, value));
#else
CAY_RECORD(c, CAY_FIELD(size_t, value));
#endif

#ifdef MISTAKE_ARRAY_AS_FIELD
CAY_RECORD(d, CAY_FIELD(char[8], value));
#else
CAY_RECORD(d, CAY_RAW(char[8], value));
#endif

#ifdef MISTAKE_ARRAY_IN_NAME
CAY_RECORD(e, CAY_FIELD(int, value[4]));
#else
CAY_RECORD(e, CAY_FIELD(int, value));
#endif

#ifdef MISTAKE_POINTER_IN_NAME
CAY_RECORD(f, CAY_FIELD(int, *value));
#else
CAY_RECORD(f, CAY_FIELD(int, value));
#endif

#ifdef MISTAKE_STRUCT_AS_FIELD
CAY_RECORD(g, CAY_FIELD(struct wrapper, value));
#else
CAY_RECORD(g, CAY_FIELD(cay_port, value));
#endif

#ifdef MISTAKE_RECORD_TOO_LARGE
CAY_RECORD(h, CAY_RAW(char[CAY_RECORD_MAX_BYTES + 1], value));
#else
CAY_RECORD(h, CAY_RAW(char[CAY_RECORD_MAX_BYTES], value));
#endif

#ifdef MISTAKE_STAR_IN_REFERENCE
CAY_RECORD(i, CAY_REF(cay_string *, value));
#else
CAY_RECORD(i, CAY_REF(cay_string, value));
#endif

#ifdef MISTAKE_REFERENCE_TO_TEXT
CAY_RECORD(j, CAY_REF(char, value));
#else
CAY_RECORD(j, CAY_RAW(char *, value));
#endif

#define EIGHT_FIELDS(prefix)                                                                       \
    CAY_FIELD(char, prefix##0), CAY_FIELD(char, prefix##1), CAY_FIELD(char, prefix##2),            \
        CAY_FIELD(char, prefix##3), CAY_FIELD(char, prefix##4), CAY_FIELD(char, prefix##5),        \
        CAY_FIELD(char, prefix##6), CAY_FIELD(char, prefix##7)
#define MAX_FIELDS                                                                                 \
    EIGHT_FIELDS(a), EIGHT_FIELDS(b), EIGHT_FIELDS(c), EIGHT_FIELDS(d), EIGHT_FIELDS(e),           \
        EIGHT_FIELDS(f), EIGHT_FIELDS(g), EIGHT_FIELDS(h)
#ifdef MISTAKE_TOO_MANY_FIELDS
CAY_RECORD(k, MAX_FIELDS, CAY_FIELD(char, extra));
#else
CAY_RECORD(k, MAX_FIELDS);
#endif

#ifdef __cplusplus
struct owner {
    ~owner();
};
#ifdef MISTAKE_CXX_FIELD_WITH_DESTRUCTOR
CAY_RECORD(l, CAY_RAW(owner, value));
#else
CAY_RECORD(l, CAY_RAW(owner *, value));
#endif

#ifdef MISTAKE_CXX_ARRAY_WITH_DESTRUCTORS
CAY_RECORD(m, CAY_RAW(owner[2], value));
#else
CAY_RECORD(m, CAY_RAW(owner *[2], value));
#endif
#else
CAY_RECORD(l, CAY_RAW(_Atomic(int *), value));
#endif

struct nested_array {
    char bytes[8];
};
union array_union {
    uint64_t word;
    char bytes[8];
};
typedef char byte_vector __attribute__((vector_size(8)));
CAY_RECORD(indexable, CAY_RAW(long[100], totals), CAY_RAW(long[1], single),
           CAY_RAW(struct nested_array, nested), CAY_RAW(union array_union, variant),
           CAY_RAW(byte_vector, lanes), CAY_RAW(cay_task, task), CAY_RAW(cay_callback *, callback));

long use_raw_fields(indexable *record, const indexable *readable, l *scalar, int index);

long use_raw_fields(indexable *record, const indexable *readable, l *scalar, int index) {
    long sum = (long)record->task.id + !record->callback + !scalar->value;
#ifdef MISTAKE_INDEXED_ARRAY_FIELD
    sum += record->totals[index];
#else
    sum += cay_raw(record, totals)[cay_raw(readable, single)[0] + index];
#endif

#ifdef MISTAKE_DECAYED_ARRAY_FIELD
    const long *totals = record->totals;
#else
    const long *totals = cay_raw(record, totals);
#endif

#ifdef MISTAKE_ARRAY_IN_STRUCT_FIELD
    sum += record->nested.bytes[index];
#else
    sum += cay_raw(record, nested).bytes[index];
#endif

#ifdef MISTAKE_ARRAY_IN_UNION_FIELD
    sum += record->variant.bytes[index];
#else
    sum += cay_raw(record, variant).bytes[index];
#endif

#ifdef MISTAKE_INDEXED_VECTOR_FIELD
    sum += record->lanes[index];
#else
    sum += cay_raw(record, lanes)[index];
#endif

#ifdef MISTAKE_WRITE_TO_CONST_RECORD
    cay_raw(readable, totals)[index] = 0;
#else
    cay_raw(record, totals)[index] = 0;
#endif
    return sum + *totals;
}

#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
bool use_nullptr(node *n);

bool use_nullptr(node *n) {
    cay_set(n, next, nullptr);
    cay_set(n, any, nullptr);
    cay_array_set(cay_array_new(1), 0, nullptr);
    cay_list_push(cay_list_new(), nullptr);
    cay_map_set(cay_map_new(), n, nullptr);
    if (cay_as(node, nullptr) || cay_offload(nullptr, nullptr, nullptr, nullptr)) cay_exit(nullptr);
    return cay_send(cay_self(), nullptr) || cay_spawn(nullptr, nullptr, nullptr, nullptr);
}
#endif

void use_references(node *n);

void use_references(node *n) {
#ifdef MISTAKE_DIRECT_ASSIGNMENT
    n->next = n;
#else
    cay_set(n, next, n);
#endif

#ifdef MISTAKE_DIRECT_ASSIGNMENT_TO_ANY
    n->any = n;
#else
    cay_set(n, any, n);
#endif

#ifdef MISTAKE_STRUCT_ASSIGNMENT
    *n = *n->next;
#else
    n = (node *)cay_clone(n->next);
#endif

#ifdef MISTAKE_WRONG_RECORD
    cay_set(n, next, cay_new(a));
#else
    cay_set(n, next, cay_new(node));
#endif

#ifdef MISTAKE_WRONG_BUILTIN
    cay_set(n, name, cay_bytes_new(1));
#else
    cay_set(n, name, cay_string_new("x"));
#endif

#ifdef MISTAKE_TEXT_AS_STRING
    cay_set(n, name, "x");
#else
    cay_set(n, name, NULL);
#endif

#ifdef MISTAKE_TEXT_AS_ANY
    cay_set(n, any, "x");
#else
    cay_set(n, any, cay_string_new("x"));
#endif

#ifdef MISTAKE_TEXT_AS_KEY
    cay_map_set(cay_map_new(), cay_chars(n->name), NULL);
#else
    cay_map_set(cay_map_new(), n->name, NULL);
#endif

#ifdef MISTAKE_TEXT_AS_ELEMENT
    cay_list_push(cay_list_new(), cay_chars(n->name));
#else
    cay_list_push(cay_list_new(), cay_from_int(n->weight++));
#endif

#ifdef MISTAKE_NUMBER_AS_REFERENCE
    cay_set(n, any, 7);
#else
    cay_set(n, any, cay_from_int(7));
#endif

#ifdef MISTAKE_SET_ON_NUMBER
    cay_set(n, weight, cay_from_int(7));
#else
    n->weight = 7;
#endif

#ifdef MISTAKE_SET_ON_RAW
    cay_set(n, foreign, NULL);
#else
    n->foreign = NULL;
#endif

#ifdef MISTAKE_WRITE_TO_STRING
    cay_chars(n->name)[0] = 'x';
#else
    cay_data(cay_bytes_new(1))[0] = 'x';
#endif
}
