/* A program for test_gdb.py to stop in: it has a value of each type, and isolates in each state. */
#include <cay/cay.h>
#include <stdlib.h>

CAY_RECORD(node, CAY_REF(node, next), CAY_REF(cay_string, name), CAY_FIELD(int, weight),
           CAY_FIELD(double, ratio), CAY_FIELD(cay_port, owner), CAY_RAW(short[2], pair));

static struct {
    node *record;
    const node *frozen;
    cay_string *string;
    cay_bytes *bytes;
    cay_array *array;
    cay_list *list, *long_list;
    cay_map *map, *large_map;
    cay_weak *weak;
    cay_weak_map *weak_map;
    cay_buffer *buffer;
    cay_resource *resource;
    cay_builder *builder;
    cay_i16_array *numbers;
    void *integer, *untyped, *c_pointer;
    cay_port inbox, closed_port;
} volatile values;

static void close_native(void *) {}
static void handle_message(void *, void *) {}

static void wait_for_ever(void *) {
    void *message;
    cay_port port;
    if (!cay_port_open(nullptr, nullptr, nullptr, &port) &&
        !cay_receive(port, CAY_FOREVER, &message))
        abort();
}

static void listen_for_ever(void *) { cay_listen(cay_self(), handle_message, nullptr); }

static void create_containers(void) {
    void *elements[] = {cay_from_int(-3), cay_from_double(1.5), cay_from_double(1e300),
                        cay_from_bool(true), nullptr};
    values.array = cay_retain(cay_array_new(5));
    for (size_t i = 0; i < 5; i++) cay_array_set(values.array, i, elements[i]);
    values.list = cay_retain(cay_list_new());
    cay_list_push(values.list, values.string);
    cay_list_push_front(values.list, cay_from_int(1));
    values.map = cay_retain(cay_map_new());
    cay_map_set(values.map, cay_string_new("key"), values.list);
    values.long_list = cay_retain(cay_list_new());
    values.large_map = cay_retain(cay_map_new());
    for (int i = 0; i < 1000; i++) {
        cay_list_push(values.long_list, cay_from_int(i));
        cay_map_set(values.large_map, cay_from_int(i), cay_from_int(-i));
    }
    values.weak_map = cay_retain(cay_weak_map_new());
    cay_weak_map_set(values.weak_map, values.string, cay_from_int(2));
}

static void create_values(void) {
    node *record = values.record = cay_retain(cay_new(node));
    values.untyped = values.string = cay_retain(cay_string_new("a \"b\"\n"));
    cay_set(record, name, cay_string_new("first"));
    record->weight = -7;
    record->ratio = 0.25;
    cay_raw(record, pair)[1] = 9;
    void *frozen;
    if (cay_freeze(record, &frozen)) abort();
    values.frozen = cay_retain(frozen);
    cay_set(record, next, record);
    values.bytes = cay_retain(cay_bytes_from("x\1", 2));
    values.weak = cay_retain(cay_weak_new(values.string));
    values.buffer = cay_retain(cay_buffer_wrap("data", 4, nullptr, nullptr));
    values.resource = cay_retain(cay_resource_new((void *)0x1000, close_native, nullptr));
    values.builder = cay_retain(cay_builder_new());
    cay_builder_append_format(values.builder, "%d!", 12);
    values.numbers = cay_retain(cay_i16_array_from((int16_t[]){-1, 2}, 2));
    values.integer = cay_from_int(42);
    values.c_pointer = (char *)&values + 1;
}

[[gnu::noinline]] static void stop_here(void) { __asm__ volatile(""); }

static bool are_children_waiting(void) {
    cay_inspection *inspection;
    if (cay_inspect(&inspection)) abort();
    bool waiting = inspection->isolates[1].activity == CAY_BLOCKED &&
                   inspection->isolates[2].activity == CAY_RESTING;
    cay_inspection_free(inspection);
    return waiting;
}

static void start_program(void *) {
    create_values();
    create_containers();
    cay_port inbox, closed_port;
    cay_isolate_options waiter = {.name = "waiter", .bond = CAY_DEPENDENT};
    cay_isolate_options server = {.name = "server", .bond = CAY_DEPENDENT, .lightweight = true};
    if (cay_spawn(wait_for_ever, nullptr, &waiter, &inbox) ||
        cay_spawn(listen_for_ever, nullptr, &server, nullptr) || cay_send(inbox, values.string) ||
        cay_send(inbox, values.integer) || cay_port_open(nullptr, nullptr, nullptr, &closed_port) ||
        cay_port_close(closed_port))
        abort();
    values.inbox = inbox;
    values.closed_port = closed_port;
    while (!are_children_waiting()) continue;
    stop_here();
}

int main(void) { return (int)cay_run(start_program, nullptr, nullptr); }
