/* The list of isolates as JSON. The keys are the names of the fields. */
#include "base/error.h"
#include "runtime/diagnostics/json_writer.h"
#include <errno.h>
#include <inttypes.h>

#define NUMBER(from, field) json_number(to, ",\"" #field "\":", (from)->field)
#define FLAG(from, field)                                                                          \
    json_put(to, (from)->field ? ",\"" #field "\":true" : ",\"" #field "\":false")

static const char *const residencies[] = {[CAY_OWN_THREAD] = "own thread",
                                          [CAY_PACKED] = "packed",
                                          [CAY_RESIDENT_BUSY] = "resident: busy",
                                          [CAY_RESIDENT_LARGE] = "resident: large",
                                          [CAY_RESIDENT_PINNED] = "resident: pinned"};

static const char *const activities[] = {[CAY_RUNNING] = "running",
                                         [CAY_BLOCKED] = "blocked",
                                         [CAY_RESTING] = "resting",
                                         [CAY_IN_HOST] = "in host"};

/* As a string, since a reader's numbers may have only 53 bits. */
static void put_port(FILE *to, const char *before, cay_port port) {
    fprintf(to, "%s\"%" PRIx64 "\"", before, port.id);
}

static void put_heap(FILE *to, const cay_heap_stats *heap) {
    json_number(to, ",\"heap\":{\"limit_bytes\":", heap->limit_bytes);
    NUMBER(heap, used_bytes);
    NUMBER(heap, young_bytes);
    NUMBER(heap, old_bytes);
    NUMBER(heap, native_bytes);
    NUMBER(heap, block_bytes);
    /* Not %f, whose decimal point is the locale's. */
    unsigned thousandths = heap->fragmentation > 0 ? (unsigned)(heap->fragmentation * 1000) : 0;
    fprintf(to, ",\"fragmentation\":%u.%03u", thousandths / 1000, thousandths % 1000);
    NUMBER(heap, allocated_bytes);
    NUMBER(heap, young_collections);
    NUMBER(heap, old_collections);
    NUMBER(heap, compactions);
    NUMBER(heap, helper_bytes);
    NUMBER(heap, pauses);
    NUMBER(heap, pause_total);
    NUMBER(heap, pause_longest);
    for (int i = 0; i < CAY_PAUSE_BUCKETS; i++)
        json_number(to, i ? "," : ",\"pause_histogram\":[", heap->pause_histogram[i]);
    json_put(to, "]}");
}

static void put_alive(FILE *to, const cay_alive_info *alive) {
    json_number(to, ",\"kept_alive_by\":{\"ports\":", alive->ports);
    NUMBER(alive, timers);
    NUMBER(alive, calls);
    NUMBER(alive, watches);
    NUMBER(alive, jobs);
    NUMBER(alive, other_tasks);
    NUMBER(alive, io);
    json_put(to, "}");
}

static void put_isolate(FILE *to, const cay_inspection *inspection, size_t index) {
    const cay_isolate_info *info = &inspection->isolates[index];
    json_put(to, "{\"name\":");
    json_text(to, info->name);
    put_port(to, ",\"inbox\":", info->inbox);
    json_put(to, ",\"activity\":");
    json_text(to, activities[info->activity]);
    json_put(to, ",\"residency\":");
    json_text(to, residencies[info->residency]);
    if (info->waits_for.id) put_port(to, ",\"waits_for\":", info->waits_for);
    if (*info->callback_name) {
        json_put(to, ",\"callback_name\":");
        json_text(to, info->callback_name);
        NUMBER(info, callback_time);
    }
    FLAG(info, current);
    FLAG(info, worker);
    FLAG(info, paused);
    FLAG(info, stopping);
    FLAG(info, killed);
    put_alive(to, &info->kept_alive_by);
    NUMBER(info, waiting_messages);
    NUMBER(info, waiting_bytes);
    NUMBER(info, waiting_jobs);
    NUMBER(info, frozen_bytes);
    put_heap(to, &info->heap);
    json_put(to, ",\"ports\":[");
    for (size_t i = 0; i < info->port_count; i++) {
        const cay_port_info *port = &info->ports[i];
        put_port(to, i ? ",{\"port\":" : "{\"port\":", port->port);
        NUMBER(port, waiting_messages);
        NUMBER(port, waiting_bytes);
        NUMBER(port, bound);
        FLAG(port, keeps_alive);
        json_put(to, "}");
    }
    json_put(to, "]}");
}

static void put_frozen(FILE *to, const cay_inspection *inspection, size_t index) {
    const cay_frozen_info *info = &inspection->frozen[index];
    fprintf(to, "{\"address\":\"%" PRIxPTR "\",\"type\":", info->address);
    json_text(to, info->type);
    NUMBER(info, bytes);
    json_put(to, ",\"holders\":[");
    for (size_t i = 0; i < info->holder_count; i++) put_port(to, i ? "," : "", info->holders[i]);
    json_put(to, "],\"names\":[");
    for (size_t i = 0; i < info->name_count; i++) {
        if (i) json_put(to, ",");
        json_text(to, info->names[i]);
    }
    json_put(to, "]}");
}

static cay_status write_array(const char *call, const cay_inspection *inspection, FILE *to,
                              bool is_frozen) {
    if (!inspection || !to)
        return error_set(CAY_INVALID, "%s: `%s` is NULL", call, to ? "inspection" : "to");
    flockfile(to);
    json_put(to, "[");
    for (size_t i = 0; i < (is_frozen ? inspection->frozen_count : inspection->count); i++) {
        json_put(to, i ? ",\n" : "\n");
        (is_frozen ? put_frozen : put_isolate)(to, inspection, i);
    }
    json_put(to, "\n]\n");
    bool failed = fflush(to) || ferror(to);
    funlockfile(to);
    return failed ? error_set(CAY_IO_ERROR, "%s: cannot write: %s", call, strerror(errno)) : CAY_OK;
}

cay_status cay_inspection_write(const cay_inspection *inspection, FILE *to) {
    return write_array(__func__, inspection, to, false);
}

cay_status cay_inspection_write_frozen(const cay_inspection *inspection, FILE *to) {
    return write_array(__func__, inspection, to, true);
}
