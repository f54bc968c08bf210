/* The command line of cay-words. */
#include "words.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_WORKERS = 1024 };

static const char usage[] =
    "usage: cay-words [--top N] [--workers N] [PATH...]\n"
    "Counts the words of the regular files at and below each PATH (default: /usr/include).\n"
    "  --top N      print the N most frequent words; 0 means all (default: 20)\n"
    "  --workers N  count in N isolates (default: one for each core)\n";

static uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end && !errno && value >= min && value <= max)
        return value;
    fprintf(stderr, "cay-words: %s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'\n",
            option, min, max, text);
    exit(2);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"top", required_argument, NULL, 't'},
                                            {"workers", required_argument, NULL, 'w'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    cpu_set_t cores;
    words_run run = {.top = 20, .paths = (char *[]){"/usr/include", NULL}};
    run.workers = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 't': run.top = parse_number("--top", optarg, 0, UINT64_MAX); break;
        case 'w': run.workers = (unsigned)parse_number("--workers", optarg, 1, MAX_WORKERS); break;
        case 'h': fputs(usage, stdout); return 0;
        default: fputs(usage, stderr); return 2;
        }
    }
    if (run.top == 0) run.top = UINT64_MAX;
    if (optind < argc) run.paths = argv + optind;

    cay_status status = cay_run(merger_start, &run, &(cay_run_options){.main.name = "main"});
    if (status != CAY_OK)
        fprintf(stderr, "cay-words: %s: %s\n", cay_strerror(status), cay_error_detail());
    /* Cay's threads block this signal, which is how a filter ends when its output is closed. */
    if (run.broken_pipe) raise(SIGPIPE);
    return status != CAY_OK || run.incomplete;
}
