/* The command line of cay-cache. */
#include "cache.h"

#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { MAX_SHARDS = 256, MAX_MEBIBYTES = 1 << 24 };

static const char usage[] =
    "usage: cay-cache [--port P] [--shards N] [--bind ADDRESS] [--memory MIB]\n"
    "                 [--pipeline MIB] [--debug-command]\n"
    "A cache server that speaks the Redis protocol.\n"
    "  --port P         listen on this port; 0 takes a free one (default: 6379)\n"
    "  --shards N       hold the keys in N isolates (default: one for each core but one)\n"
    "  --bind ADDRESS   listen on this IPv4 or IPv6 address (default: 127.0.0.1)\n"
    "  --memory MIB     evict keys when the shards hold this many MiB (default: 1024, or\n"
    "                   a third of the memory that the process may use)\n"
    "  --pipeline MIB   buffer this many MiB of requests for a client that is not reading its\n"
    "                   replies (default: 256, or a sixteenth of that memory)\n"
    "  --debug-command  let clients fail a shard with DEBUG FAIL N\n";

static unsigned parse_number(const char *option, const char *text, int min, int max) {
    int64_t value;
    if (parse_integer((slice){text, strlen(text)}, &value) && value >= min && value <= max)
        return (unsigned)value;
    fprintf(stderr, "cay-cache: %s takes a number from %d to %d, not '%s'\n", option, min, max,
            text);
    exit(2);
}

/* Shards wait for each other, so one that loses its core to the kernel or a client delays all. */
static unsigned get_default_shard_count(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) - 1 : 0;
    return count < 1 ? 1 : count > MAX_SHARDS ? MAX_SHARDS : (unsigned)count;
}

/* A share of the container's cap or the machine's memory. */
static unsigned get_default_mebibytes(size_t divisor, size_t max) {
    return (unsigned)MIN(MAX(cay_get_process_stats().system_bytes / divisor >> 20, 1), max);
}

static settings parse_options(int argc, char **argv) {
    static const struct option options[] = {
        {"port", required_argument, NULL, 'p'},     {"shards", required_argument, NULL, 's'},
        {"bind", required_argument, NULL, 'b'},     {"memory", required_argument, NULL, 'm'},
        {"pipeline", required_argument, NULL, 'l'}, {"debug-command", no_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},           {0}};
    settings result = {.shard_count = get_default_shard_count()};
    const char *host = "127.0.0.1";
    unsigned port = 6379, mebibytes = 0, backlog_mebibytes = get_default_mebibytes(16, 256);
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'p': port = parse_number("--port", optarg, 0, UINT16_MAX); break;
        case 's': result.shard_count = parse_number("--shards", optarg, 1, MAX_SHARDS); break;
        case 'b': host = optarg; break;
        case 'm': mebibytes = parse_number("--memory", optarg, 1, MAX_MEBIBYTES); break;
        case 'l': backlog_mebibytes = parse_number("--pipeline", optarg, 1, MAX_MEBIBYTES); break;
        case 'd': result.debug_command = true; break;
        case 'h': fputs(usage, stdout); exit(0);
        default: fputs(usage, stderr); exit(2);
        }
    }
    if (optind < argc) {
        fprintf(stderr, "cay-cache: unexpected argument '%s'\n%s", argv[optind], usage);
        exit(2);
    }
    if (!mebibytes) mebibytes = MAX(get_default_mebibytes(3, 1024), result.shard_count);
    if (mebibytes < result.shard_count) {
        fprintf(stderr, "cay-cache: --memory must give each of %u shards a MiB\n",
                result.shard_count);
        exit(2);
    }
    result.memory_bytes = (size_t)mebibytes << 20;
    result.max_backlog_bytes = (size_t)backlog_mebibytes << 20;
    snprintf(result.address, sizeof result.address, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
             port);
    return result;
}

int main(int argc, char **argv) {
    settings result = parse_options(argc, argv);
    struct rlimit descriptors; /* each client takes one */
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    cay_run_options options = {.main = {.name = "server", .inbox_bound = CAY_UNBOUNDED}};
    cay_status status = cay_run(server_start, &result, &options);
    if (status != CAY_OK) fprintf(stderr, "cay-cache: %s\n", cay_error_detail());
    return status != CAY_OK;
}
