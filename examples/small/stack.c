/* A program that only wants a heap: an interpreter for a stack language of numbers and lists.
 *
 *     cay-stack 1000000 range dup reverse append sum
 *
 * Its stack is a range of roots, its numbers are tagged integers, and an error is a cay_fail. */
#include <cay/cay.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

CAY_RECORD(pair, CAY_REF(void, first), CAY_REF(pair, rest));

enum { STACK_SLOTS = 64 };
static void *stack[STACK_SLOTS];
static int depth;

static void push(void *value) {
    if (depth == STACK_SLOTS) cay_fail("the stack is full");
    stack[depth++] = value;
}

static void *pop(void) {
    if (depth == 0) cay_fail("the stack is empty");
    void *value = stack[--depth];
    stack[depth] = NULL;
    return value;
}

static int64_t pop_number(void) {
    void *value = pop();
    if (!cay_is_int(value)) cay_fail("expected a number, not a list");
    return cay_to_int(value);
}

static pair *pop_list(void) {
    void *value = pop();
    if (cay_is_int(value)) cay_fail("expected a list, not a number");
    return value;
}

static pair *cons(void *first, pair *rest) {
    pair *list = cay_new(pair);
    cay_set(list, first, first);
    cay_set(list, rest, rest);
    return list;
}

static pair *reverse_onto(const pair *list, pair *tail) {
    for (; list; list = list->rest) tail = cons(list->first, tail);
    return tail;
}

static void execute(const char *word) {
    char *end;
    int64_t number = strtoll(word, &end, 10);
    if (end > word && !*end) {
        if (cay_to_int(cay_from_int(number)) != number) cay_fail("%s is too large", word);
        push(cay_from_int(number));
    } else if (strcmp(word, "dup") == 0) {
        void *top = pop();
        push(top);
        push(top);
    } else if (strcmp(word, "range") == 0) {
        pair *list = NULL;
        for (int64_t n = pop_number(); n > 0; n--) list = cons(cay_from_int(n), list);
        push(list);
    } else if (strcmp(word, "reverse") == 0) {
        push(reverse_onto(pop_list(), NULL));
    } else if (strcmp(word, "append") == 0) {
        pair *second = pop_list();
        push(reverse_onto(reverse_onto(pop_list(), NULL), second));
    } else if (strcmp(word, "sum") == 0) {
        int64_t sum = 0;
        for (const pair *list = pop_list(); list; list = list->rest) sum += cay_to_int(list->first);
        push(cay_from_int(sum));
    } else {
        cay_fail("'%s' is not a number, dup, range, reverse, append or sum", word);
    }
}

static void interpret(void *words) {
    for (char **word = words; *word; word++) execute(*word);
    printf("%" PRId64 "\n", pop_number());
}

int main(int argc, char **argv) {
    cay_status status = cay_attach(&(cay_attach_options){.run.main.heap.limit_bytes = 256 << 20});
    if (status == CAY_OK) status = cay_roots_add(stack, STACK_SLOTS);
    if (status == CAY_OK) status = cay_try(interpret, argv + 1);
    if (status != CAY_OK) fprintf(stderr, "cay-stack: %s\n", cay_error_detail());
    cay_detach();
    return status != CAY_OK;
}
