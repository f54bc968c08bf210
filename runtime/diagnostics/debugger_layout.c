/* Exports the addresses, offsets and constants that scripts/gdb/cay.py needs. With them it reads a
 * live process or a core file, whether or not libcay has debug information. */
#include "heap/frozen/range.h"
#include "heap/objects/layout.h"
#include "heap/type.h"
#include "ports/table.h"
#include "runtime/isolate_group.h"

typedef struct layout_entry {
    const char *name;
    uintptr_t value;
} layout_entry;

#define VALUE(name) {#name, name}
#define ADDRESS(name) {"&" #name, (uintptr_t)&(name)}
#define OFFSET(type, member) {#type "." #member, offsetof(type, member)}

/* It ends with a NULL name. */
CAY_API extern const layout_entry cay_debugger_layout_[];

[[gnu::used, gnu::retain]] const layout_entry cay_debugger_layout_[] = {
    ADDRESS(all_type_tables),
    ADDRESS(side_tables),
    ADDRESS(frozen_range),
    ADDRESS(port_segments),
    VALUE(SIDE_TABLE_BYTES),
    VALUE(SIDE_TABLE_COUNT),
    VALUE(BLOCK_BYTES),
    VALUE(TYPE_FIRST_RECORD),
    VALUE(CAY_LIST_CHUNK_),
    VALUE(PORT_SLOT_BITS),
    VALUE(PORT_SEGMENT_BITS),
    VALUE(PORT_FREE),
    VALUE(WAKER_AWAKE),
    VALUE(INTERRUPT_KILL),
    VALUE(INTERRUPT_STOPPING),
    VALUE(INTERRUPT_PAUSE),
    {"sizeof port", sizeof(port)},
    {"sizeof cay_type", sizeof(cay_type)},
    {"sizeof cay_field", sizeof(cay_field)},
    OFFSET(side_table, tags),
    OFFSET(cay_type, field_count),
    OFFSET(cay_type, fields),
    OFFSET(cay_field, kind),
    OFFSET(cay_field, size),
    OFFSET(cay_field, offset),
    OFFSET(cay_list, length_),
    OFFSET(cay_list, head_),
    OFFSET(cay_list, mask_),
    OFFSET(cay_map, count),
    OFFSET(cay_map, capacity),
    OFFSET(cay_map, depth),
    OFFSET(cay_builder, length),
    OFFSET(cay_u8_array, length_),
    OFFSET(cay_weak_map, count),
    OFFSET(resource_object, disposed),
    OFFSET(resource_handle, claim),
    OFFSET(cay_claim, native),
    OFFSET(cay_claim, bytes),
    OFFSET(cay_claim, destroy),
    OFFSET(port, state),
    OFFSET(port, bound),
    OFFSET(port, sent),
    OFFSET(port, taken),
    OFFSET(port, sent_count),
    OFFSET(port, taken_count),
    OFFSET(port, service.id),
    OFFSET(port, service.owner),
    OFFSET(port, service.handler),
    OFFSET(waker, state),
    OFFSET(waker, interrupt_flags),
    OFFSET(isolate, inbox),
    OFFSET(isolate, name),
    OFFSET(isolate, lightweight),
    OFFSET(isolate, blocked),
    OFFSET(isolate, with_host),
    OFFSET(isolate, failure.callback),
    OFFSET(isolate_member, worker),
    OFFSET(isolate_member, started_at),
    {}};
