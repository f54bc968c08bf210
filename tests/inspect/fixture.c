/* Programs whose traces, snapshots and listings test_formats.py reads.
 * Usage: fixture CASE NAME [FILE], where NAME is given to isolates, types, fields and strings. */
#include <cay/cay.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) ((call) ? (void)(fprintf(stderr, "%s\n", cay_error_detail()), exit(1)) : (void)0)

enum { ECHOES = 50, CHAIN_LENGTH = 100000, SEND_COUNT = 600000 };

CAY_RECORD(link_node, CAY_REF(link_node, next));
CAY_RECORD(tag, CAY_REF(cay_string, text));
CAY_RECORD(root_record, CAY_REF(link_node, chain), CAY_REF(cay_list, list), CAY_REF(cay_map, map),
           CAY_REF(cay_buffer, buffer), CAY_REF(cay_weak, weak), CAY_REF(cay_weak_map, notes),
           CAY_REF(void, odd), CAY_REF(void, number));

static const char *name, *path;

static tag *tag_new(const char *text) {
    tag *record = cay_new(tag);
    cay_set(record, text, cay_string_new(text));
    return record;
}

static void ignore_message(void *message, void *context) {}

static void *named_record_new(void) {
    const cay_type *type;
    MUST(cay_type_new(name, &(cay_field){.name = name, .kind = CAY_KIND_REF}, 1, &type));
    void *record = cay_new_of(type);
    cay_set_field(record, type->fields, cay_string_new(name));
    return record;
}

static root_record *root_record_new(void) {
    root_record *root = cay_new(root_record);
    for (int i = 0; i < CHAIN_LENGTH; i++) {
        link_node *first = cay_new(link_node);
        cay_set(first, next, root->chain);
        cay_set(root, chain, first);
    }
    cay_set(root, list, cay_list_new());
    for (int i = 0; i < 600; i++) cay_list_push(root->list, i == 555 ? tag_new("listed") : NULL);
    cay_set(root, map, cay_map_new());
    cay_map_set(root->map, cay_string_new("user:42"), tag_new("mapped"));
    cay_set(root, buffer, cay_buffer_new(123456));
    tag *key = cay_retain(tag_new("retained"));
    cay_set(root, weak, cay_weak_new(key));
    cay_set(root, notes, cay_weak_map_new());
    cay_weak_map_set(root->notes, key, tag_new("noted"));
    cay_set(root, odd, named_record_new());
    cay_set(root, number, cay_from_int(7));
    return root;
}

static void write_snapshot(void *unused) {
    static void *slots[3];
    for (int i = 0; i < 1000; i++) cay_keep(tag_new("garbage"));
    cay_set_state(root_record_new());
    MUST(cay_roots_add(slots, 3));
    slots[1] = slots;
    slots[2] = tag_new("in a range");
    MUST(cay_listen(cay_self(), ignore_message, tag_new("a context")));
    tag *local = tag_new("on the stack");
    MUST(cay_write_snapshot(path));
    cay_keep(local);
    MUST(cay_listen(cay_self(), NULL, NULL));
    cay_release(cay_weak_get(((root_record *)cay_state())->weak));
}

static void run_echo(void *unused) {
    for (void *message;;) {
        MUST(cay_receive(cay_self(), CAY_FOREVER, &message));
        cay_collect_young();
        MUST(cay_send(cay_parent(), message));
    }
}

static cay_port start_echo(void) {
    cay_port port;
    MUST(cay_spawn(run_echo, NULL, &(cay_isolate_options){.name = name, .bond = CAY_DEPENDENT},
                   &port));
    return port;
}

static void *post_integer(void *port) {
    pthread_setname_np(pthread_self(), "poster");
    MUST(cay_post_int(*(cay_port *)port, 1, 0));
    return NULL;
}

static void *return_message(void *message) { return message; }

static void exchange_messages(void *unused) {
    cay_port other = start_echo(), inbox = cay_self();
    void *reply;
    for (int i = 0; i < ECHOES; i++) {
        MUST(cay_send(other, tag_new("hello")));
        MUST(cay_receive(inbox, CAY_FOREVER, &reply));
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, post_integer, &inbox) || pthread_join(thread, NULL)) exit(1);
    MUST(cay_receive(inbox, CAY_FOREVER, &reply));
    MUST(cay_offload(return_message, tag_new("a job"), NULL, NULL));
    cay_keep(cay_bytes_new(1 << 20));
    cay_collect();
}

/* The trace must be complete after each run, so the parent reads it here. */
static void pause_for_parent(void) {
    puts("done");
    fflush(stdout);
    (void)getchar();
}

static void exit_midway(void *unused) {
    exchange_messages(NULL);
    exit(0);
}

static void send_many(void *unused) {
    void *message;
    for (int i = 0; i < SEND_COUNT; i++) {
        MUST(cay_send(cay_self(), NULL));
        MUST(cay_receive(cay_self(), 0, &message));
    }
    cay_collect();
    pause_for_parent();
}

static void write_listing(void *unused) {
    MUST(cay_send(cay_self(), NULL));
    start_echo();
    cay_inspection *inspection;
    MUST(cay_inspect(&inspection));
    MUST(cay_inspection_write(inspection, stdout));
    cay_inspection_free(inspection);
}

/* Each line of input, without its end. */
static void quote_lines(void *unused) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0; putchar('\n'))
        cay_write_json_string(stdout, line, (size_t)length - 1);
    free(line);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        cay_entry *entry;
    } cases[] = {{"snapshot", write_snapshot}, {"talk", exchange_messages},
                 {"twice", exchange_messages}, {"exit", exit_midway},
                 {"flood", send_many},         {"list", write_listing},
                 {"quote", quote_lines},       {0}};
    if (argc < 3) return 2;
    name = argv[2];
    path = argv[3];
    size_t i = 0;
    while (cases[i].name && strcmp(cases[i].name, argv[1]) != 0) i++;
    MUST(cay_run(cases[i].entry, NULL, NULL));
    if (strcmp(argv[1], "twice") != 0) return 0;
    pause_for_parent();
    return cay_run(exchange_messages, NULL, NULL);
}
