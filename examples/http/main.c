/* The command line of cay-http, and its first isolate, which starts and stops the others. */
#include "http.h"

#include <cay/tls.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

constexpr uint64_t STOP_GRACE = CAY_SECONDS(10);

struct settings settings = {.address = "127.0.0.1:8080",
                            .database_path = "cay-http.db",
                            .request_timeout = CAY_SECONDS(10),
                            .session_timeout = CAY_SECONDS(300)};
struct metrics metrics;

static const char usage[] =
    "usage: cay-http [OPTION...]\n"
    "  --listen HOST:PORT         port 0 takes a free one (default: 127.0.0.1:8080)\n"
    "  --index FILE               serve this JSON object's members as /index/KEY\n"
    "  --static DIRECTORY         serve its files as /static/PATH\n"
    "  --database FILE            the SQLite file for /notes/KEY (default: cay-http.db)\n"
    "  --certificate FILE         serve TLS with this PEM chain\n"
    "  --key FILE                 its private key (default: in the certificate's file)\n"
    "  --request-timeout SECONDS  to send a whole request (default: 10)\n"
    "  --session-timeout SECONDS  after which an idle session ends (default: 300)\n"
    "  --debug-routes             let clients fail a session or the database\n";

static void on_signal(void *) { cay_stop(cay_self(), STOP_GRACE); }

static void on_database_restart(cay_port, void *) { metrics.database_restarts++; }

static void on_database_end(cay_status status, void *, void *) { require_ok(status); }

static void start_listening(void) {
    cay_resource *listener, *tls_context = nullptr;
    cay_tls_context_options tls = {.server = true,
                                   .certificate_file = settings.certificate_file,
                                   .key_file = settings.key_file};
    if (tls.certificate_file || tls.key_file) require_ok(cay_tls_context_new(&tls, &tls_context));
    cay_string *address;
    require_ok(cay_socket_listen(settings.address, &listener));
    require_ok(cay_socket_address(listener, &address));
    start_acceptor(listener, tls_context);
    printf("listening on %s://%s\n", tls_context ? "https" : "http", cay_chars(address));
    fflush(stdout);
}

/* Children stop in reverse order of starting, so the database outlives the connections. */
static void start_server(void *) {
    require_ok(cay_watch_signal(SIGINT, on_signal, nullptr, nullptr));
    require_ok(cay_watch_signal(SIGTERM, on_signal, nullptr, nullptr));
    cay_supervise_options options = {.isolate.name = "database",
                                     .healthy_after = CAY_SECONDS(1),
                                     .restarted = on_database_restart};
    require_ok(
        cay_supervise(run_database, nullptr, &options, on_database_end, nullptr, nullptr, nullptr));
    if (settings.index_path)
        start_index(start_listening);
    else
        start_listening();
}

static uint64_t parse_seconds(const char *option, const char *text) {
    char *end;
    double seconds = strtod(text, &end);
    if (!*end && seconds >= 0.001 && seconds <= 1e6) return CAY_SECONDS(seconds);
    fprintf(stderr, "cay-http: --%s takes 0.001 to 1000000 seconds, not '%s'\n", option, text);
    exit(2);
}

static void parse_options(int argc, char **argv) {
    static const struct option options[] = {{"listen", required_argument, nullptr, 'l'},
                                            {"index", required_argument, nullptr, 'i'},
                                            {"static", required_argument, nullptr, 's'},
                                            {"database", required_argument, nullptr, 'd'},
                                            {"certificate", required_argument, nullptr, 'c'},
                                            {"key", required_argument, nullptr, 'k'},
                                            {"request-timeout", required_argument, nullptr, 'R'},
                                            {"session-timeout", required_argument, nullptr, 'S'},
                                            {"debug-routes", no_argument, nullptr, 'D'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {}};
    for (int option, index; (option = getopt_long(argc, argv, "h", options, &index)) != -1;) {
        switch (option) {
        case 'l': settings.address = optarg; break;
        case 'i': settings.index_path = optarg; break;
        case 's': settings.static_directory = optarg; break;
        case 'd': settings.database_path = optarg; break;
        case 'c': settings.certificate_file = optarg; break;
        case 'k': settings.key_file = optarg; break;
        case 'R': settings.request_timeout = parse_seconds(options[index].name, optarg); break;
        case 'S': settings.session_timeout = parse_seconds(options[index].name, optarg); break;
        case 'D': settings.has_debug_routes = true; break;
        case 'h': fputs(usage, stdout); exit(0);
        default: fputs(usage, stderr); exit(2);
        }
    }
    if (optind == argc) return;
    fprintf(stderr, "cay-http: unexpected argument '%s'\n%s", argv[optind], usage);
    exit(2);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    struct rlimit limit; /* each connection takes a descriptor */
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    json_object_seed(0); /* before any thread uses Jansson */
    cay_status status = cay_run(start_server, nullptr, &(cay_run_options){.main.name = "server"});
    if (status != CAY_OK) fprintf(stderr, "cay-http: %s\n", cay_error_detail());
    return status != CAY_OK;
}
