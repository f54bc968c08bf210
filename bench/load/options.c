/* The command line. One table gives the flags, their defaults, their ranges and the help. */
#include "load.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

#define KIB 1024.0
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

typedef struct unit {
    const char *suffix;
    double factor;
} unit;

static const unit plain[] = {{"", 1}, {0}};
static const unit counts[] = {{"", 1}, {"k", 1e3}, {"M", 1e6}, {0}};
static const unit percents[] = {{"", 1}, {"%", 1}, {0}};
static const unit sizes[] = {{"", 1},      {"B", 1},   {"K", KIB},   {"KiB", KIB}, {"M", MIB},
                             {"MiB", MIB}, {"G", GIB}, {"GiB", GIB}, {0}};
/* A pause target needs its unit, so its list starts one later. */
static const unit times[] = {{"", 1}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"min", 60}, {0}};

typedef enum flag_kind { SWITCH, TEXT, NUMBER, INTEGER, RATE, RANGE } flag_kind;

typedef struct flag {
    const char *name, *argument, *default_text, *help;
    flag_kind kind;
    size_t offset;
    const unit *units;
    double min, max;
    const char *expected;
} flag;

#define OFFSET(field) offsetof(load_options, field)

static const flag flags[] = {
    {"isolates", "N", "2", "how many isolates run the load", INTEGER, OFFSET(isolates), plain, 1,
     1024, "a whole number from 1 to 1024"},
    {"live", "SIZE", "32M", "the live set of each", NUMBER, OFFSET(live), sizes, 0, 256 * GIB,
     "a size up to 256G, such as 64M"},
    {"sizes", "SIZE[-SIZE]", "32-512", "object sizes, spread evenly on a log scale", RANGE,
     OFFSET(sizes), sizes, MIN_OBJECT_BYTES, GIB,
     "a size or a rising range from 32 to 1G, such as 64-4K"},
    {"survival", "PERCENT", "5", "new objects that replace one of the live set", NUMBER,
     OFFSET(survival), percents, 0, 100, "a percentage from 0 to 100"},
    {"allocation", "SIZE", "max", "bytes that each allocates a second", RATE, OFFSET(allocation),
     sizes, 0, INFINITY, "a size such as 200M, or max"},
    {"mutations", "N", "100k", "swaps of references within the live set, a second", RATE,
     OFFSET(mutations), counts, 0, INFINITY, "a number such as 100k, or max"},
    {"messages", "N", "1k", "objects that each sends to the next, a second", RATE, OFFSET(messages),
     counts, 0, INFINITY, "a number such as 10k, or max"},
    {"pause-aim", "TIME", "1ms", "the pause that the collector plans for", NUMBER,
     OFFSET(pause_aim), times + 1, 1e-6, 60, "a time from 1us to 60s, with its unit"},
    {"limit", "SIZE", NULL, "the memory limit of each (half of all memory)", NUMBER, OFFSET(limit),
     sizes, CAY_BLOCK_BYTES, 0x1p50, "a size of at least 32K, such as 256M"},
    {"duration", "TIME", "5s", "how long to run, once the live sets are full", NUMBER,
     OFFSET(duration), times, 1e-3, 7 * 86400, "a time from 1ms to a week, such as 30s or 5min"},
    {"seed", "N", "1", "for the random choices", INTEGER, OFFSET(seed), plain, 0, UINT32_MAX,
     "a whole number below 2^32"},
    {"no-helpers", "", NULL, "each isolate does all of its own collecting", SWITCH,
     .offset = OFFSET(no_helpers)},
    {"json", "", NULL, "print JSON in place of the table", SWITCH, .offset = OFFSET(json)},
    {"html", "FILE", NULL, "also write a page of charts", TEXT, .offset = OFFSET(html)},
    {"title", "TEXT", "cay-bench load", "names the run, in the JSON and the page", TEXT,
     .offset = OFFSET(title)},
    {"quiet", "", NULL, "show no progress", SWITCH, .offset = OFFSET(quiet)},
};

enum {
    FLAG_COUNT = sizeof flags / sizeof *flags,
    FIRST_FLAG = 256,
    HELP = FIRST_FLAG + FLAG_COUNT
};

[[noreturn]] static CAY_PRINTF(1, 2) void exit_with_usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("cay-bench load: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry 'cay-bench load --help'.\n", stderr);
    va_end(arguments);
    exit(2);
}

[[noreturn]] static void print_help(void) {
    puts("usage: cay-bench load [OPTION...]\n\n"
         "Runs a load of your own, and reports throughput, pauses and memory.\n");
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        printf("  --%s %-*s %s", f->name, 18 - (int)strlen(f->name), f->argument, f->help);
        if (f->default_text) printf(" (%s)", f->default_text);
        putchar('\n');
    }
    puts("\nA SIZE is bytes, K, M or G, in powers of 1024. A TIME is us, ms, s or min.\n"
         "A rate may be 'max'.");
    exit(0);
}

/* Reads [text, end) as a number and one of the flag's units. NAN if it is not, or out of range. */
static double parse_quantity(const flag *f, const char *text, const char *end) {
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix == text || suffix > end || !isfinite(number)) return NAN;
    size_t length = (size_t)(end - suffix);
    for (const unit *u = f->units; u->suffix; u++) {
        if (strlen(u->suffix) != length || strncasecmp(suffix, u->suffix, length) != 0) continue;
        number *= u->factor;
        bool has_valid_precision = f->kind != INTEGER || number == floor(number);
        return has_valid_precision && number >= f->min && number <= f->max ? number : NAN;
    }
    return NAN;
}

static void set_number(const flag *f, const char *text, double *value) {
    const char *end = text + strlen(text), *dash = f->kind == RANGE ? strchr(text, '-') : NULL;
    bool unlimited = f->kind == RATE && strcmp(text, "max") == 0;
    value[0] = unlimited ? INFINITY : parse_quantity(f, text, dash ? dash : end);
    bool valid = !isnan(value[0]);
    if (f->kind == RANGE) {
        value[1] = dash ? parse_quantity(f, dash + 1, end) : value[0];
        valid = value[0] <= value[1];
    }
    if (!valid) exit_with_usage_error("--%s takes %s, not '%s'", f->name, f->expected, text);
}

static void set_option(load_options *options, const flag *f, const char *text) {
    void *field = (char *)options + f->offset;
    if (f->kind == SWITCH)
        *(bool *)field = true;
    else if (f->kind == TEXT)
        *(const char **)field = text;
    else
        set_number(f, text, field);
}

static void check_combination(const load_options *options) {
    if (options->limit && options->live >= options->limit)
        exit_with_usage_error("--live (%.1f MiB) must be less than --limit (%.1f MiB)",
                              options->live / MIB, options->limit / MIB);
    double memory = (double)uv_get_total_memory();
    if (options->isolates * fmax(options->live, options->sizes[1]) > memory)
        exit_with_usage_error(
            "--isolates times --live (or --sizes) is more than the machine's %.0f MiB",
            memory / MIB);
}

load_options load_options_parse(int argc, char **argv) {
    load_options options = {0};
    struct option long_options[FLAG_COUNT + 2] = {[FLAG_COUNT] = {"help", no_argument, NULL, HELP}};
    for (int i = 0; i < FLAG_COUNT; i++) {
        long_options[i] =
            (struct option){flags[i].name, flags[i].kind != SWITCH, NULL, FIRST_FLAG + i};
        if (flags[i].default_text) set_option(&options, &flags[i], flags[i].default_text);
    }
    for (int index = optind, option;
         (option = getopt_long(argc, argv, "+:h", long_options, NULL)) != -1; index = optind) {
        if (option == HELP || option == 'h') print_help();
        if (option == ':') exit_with_usage_error("%s needs a value", argv[index]);
        if (option == '?' && optopt >= FIRST_FLAG)
            exit_with_usage_error("'%s' takes no value", argv[index]);
        if (option == '?') exit_with_usage_error("there is no option '%s'", argv[index]);
        set_option(&options, &flags[option - FIRST_FLAG], optarg);
    }
    if (optind < argc) exit_with_usage_error("unexpected argument '%s'", argv[optind]);
    check_combination(&options);
    return options;
}
