/* Runs a function in a worker isolate, on a copy of a record, and prints what comes back. */
#include <cay/cay.h>
#include <stdio.h>

CAY_RECORD(job, CAY_REF(cay_string, text), CAY_FIELD(int, spaces));

static void *count_spaces(void *message) { /* in a worker, on its own copy */
    job *j = message;
    for (const char *c = cay_chars(j->text); *c; c++) j->spaces += *c == ' ';
    return j;
}

static void show(cay_status status, void *result, void *context) { /* back in the caller */
    if (status == CAY_OK) printf("%d spaces\n", ((job *)result)->spaces);
}

static void start(void *argument) {
    job *j = cay_new(job);
    cay_set(j, text, cay_string_new("one heap for each"));
    cay_offload(count_spaces, j, show, NULL);
}

int main(void) { return cay_run(start, NULL, NULL); }
