/* A tree-walking interpreter for a small functional language, with boxed numbers, pairs, closures
 * and linked environments. Each of N rounds sorts a list by a closure, and keeps it for a while. */
#include "programs.h"

enum { LIST_LENGTH = 1000, KEPT_LISTS = 256 };

typedef enum {
    OP_NUMBER,
    OP_NIL,
    OP_VARIABLE,
    OP_GLOBAL,
    OP_LAMBDA,
    OP_APPLY,
    OP_IF,
    OP_ADD,
    OP_MULTIPLY,
    OP_REMAINDER,
    OP_LESS,
    OP_PAIR,
    OP_FIRST,
    OP_REST
} operation;

typedef struct expression {
    operation op;
    int number;
    const struct expression *parts[3];
} expression;

/* A number; a pair, which is also how environments are linked; or a closure, whose environment is
 * in `rest` and whose code is in `number`. NULL is the empty list and false. */
RECORD(value, REF(value, first), REF(value, rest), FIELD(intptr_t, number),
       FIELD(int, reference_count));

static expression *node_new(operation op, int number, const expression *a, const expression *b,
                            const expression *c) {
    static expression nodes[256];
    static size_t used;
    if (used == sizeof nodes / sizeof *nodes) die("the interpreted program is too long");
    nodes[used] = (expression){op, number, {a, b, c}};
    return &nodes[used++];
}

#define PADDED_NODE(op, number, a, b, c, ...) node_new(op, number, a, b, c)
#define NODE(...) PADDED_NODE(__VA_ARGS__, NULL, NULL, NULL)
#define NUMBER(n) NODE(OP_NUMBER, n, NULL)
#define NIL NODE(OP_NIL, 0, NULL)
#define VARIABLE(depth) NODE(OP_VARIABLE, depth, NULL) /* 0 is the innermost parameter */
#define LAMBDA(body) NODE(OP_LAMBDA, 0, body)
#define APPLY(function, a) NODE(OP_APPLY, 0, function, a)
#define CALL(global, a, b) APPLY(APPLY(NODE(OP_GLOBAL, global, NULL), a), b)
#define DO(op, ...) NODE(OP_##op, 0, __VA_ARGS__)
#define LEFT VARIABLE(1) /* the two parameters of a global */
#define RIGHT VARIABLE(0)
#define GLOBAL(body) LAMBDA(LAMBDA(body))

enum { RANDOM_LIST, FILTER, SORT_ONTO, GLOBAL_COUNT };

static const expression *globals[GLOBAL_COUNT];

static void define_globals(void) {
    /* (length, seed) */
    globals[RANDOM_LIST] =
        GLOBAL(DO(IF, DO(LESS, NUMBER(0), LEFT),
                  DO(PAIR, RIGHT,
                     CALL(RANDOM_LIST, DO(ADD, LEFT, NUMBER(-1)),
                          DO(REMAINDER, DO(MULTIPLY, RIGHT, NUMBER(48271)), NUMBER(2147483647)))),
                  NIL));
    /* (predicate, list) */
    globals[FILTER] = GLOBAL(DO(IF, RIGHT,
                                DO(IF, APPLY(LEFT, DO(FIRST, RIGHT)),
                                   DO(PAIR, DO(FIRST, RIGHT), CALL(FILTER, LEFT, DO(REST, RIGHT))),
                                   CALL(FILTER, LEFT, DO(REST, RIGHT))),
                                NIL));
    /* (list of distinct numbers, tail): quicksort */
    globals[SORT_ONTO] = GLOBAL(DO(
        IF, LEFT,
        CALL(SORT_ONTO, CALL(FILTER, LAMBDA(DO(LESS, VARIABLE(0), DO(FIRST, VARIABLE(2)))), LEFT),
             DO(PAIR, DO(FIRST, LEFT),
                CALL(SORT_ONTO,
                     CALL(FILTER, LAMBDA(DO(LESS, DO(FIRST, VARIABLE(2)), VARIABLE(0))), LEFT),
                     RIGHT))),
        RIGHT));
}

/* Takes ownership of the caller's references to `first` and `rest`. */
static inline value *value_new(value *first, value *rest, intptr_t number) {
    value *result = NEW(value);
    SET(result, first, first);
    SET(result, rest, rest);
    result->number = number;
    result->reference_count = 1;
    return result;
}

static inline value *retain_value(value *held) {
    if (MANUAL_FREE && held) held->reference_count++;
    return held;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference,clang-analyzer-unix.Malloc): the analyser follows
 * neither the counts nor the interpreted program's types */

static void release_value(value *held) {
    while (MANUAL_FREE && held && --held->reference_count == 0) {
        value *rest = held->rest;
        release_value(held->first);
        free(held);
        held = rest;
    }
}

static value *evaluate(const expression *code, value *scope);

static intptr_t evaluate_number(const expression *code, value *scope) {
    value *boxed = evaluate(code, scope);
    intptr_t number = boxed->number;
    release_value(boxed);
    return number;
}

static value *arithmetic(const expression *code, value *scope) {
    intptr_t a = evaluate_number(code->parts[0], scope), b = evaluate_number(code->parts[1], scope);
    switch (code->op) {
    case OP_ADD: return value_new(NULL, NULL, a + b);
    case OP_MULTIPLY: return value_new(NULL, NULL, a * b);
    case OP_REMAINDER: return value_new(NULL, NULL, a % b);
    default: return a < b ? value_new(NULL, NULL, 1) : NULL;
    }
}

/* The caller owns a reference to the result. */
static value *evaluate(const expression *code, value *scope) {
    value *operand, *inner, *result;
    switch (code->op) {
    case OP_NUMBER: return value_new(NULL, NULL, code->number);
    case OP_NIL: return NULL;
    case OP_VARIABLE:
        for (int depth = code->number; depth > 0; depth--) scope = scope->rest;
        return retain_value(scope->first);
    case OP_GLOBAL: return evaluate(globals[code->number], NULL);
    case OP_LAMBDA: return value_new(NULL, retain_value(scope), (intptr_t)code->parts[0]);
    case OP_APPLY:
        operand = evaluate(code->parts[0], scope);
        inner = value_new(evaluate(code->parts[1], scope), retain_value(operand->rest), 0);
        code = (const expression *)operand->number;
        release_value(operand);
        result = evaluate(code, inner);
        release_value(inner);
        return result;
    case OP_IF:
        operand = evaluate(code->parts[0], scope);
        code = code->parts[operand ? 1 : 2];
        release_value(operand);
        return evaluate(code, scope);
    case OP_PAIR:
        operand = evaluate(code->parts[0], scope);
        return value_new(operand, evaluate(code->parts[1], scope), 0);
    case OP_FIRST:
    case OP_REST:
        operand = evaluate(code->parts[0], scope);
        result = retain_value(code->op == OP_FIRST ? operand->first : operand->rest);
        release_value(operand);
        return result;
    default: return arithmetic(code, scope);
    }
}

void interpreter(int n) {
    define_globals();
    expression *seed = NUMBER(0);
    const expression *program = CALL(SORT_ONTO, CALL(RANDOM_LIST, NUMBER(LIST_LENGTH), seed), NIL);
    array *kept = ARRAY_NEW(KEPT_LISTS);
    int64_t check = 0;
    for (int round = 0; round < n; round++) {
        seed->number = round + 1;
        value *sorted = evaluate(program, NULL);
        int place = 0;
        for (const value *at = sorted; at; at = at->rest) check += at->first->number % ++place;
        release_value(ARRAY_GET(kept, round % KEPT_LISTS));
        ARRAY_SET(kept, round % KEPT_LISTS, sorted);
    }
    workload_finish_with(check, kept);
}

/* NOLINTEND(clang-analyzer-core.NullDereference,clang-analyzer-unix.Malloc) */
