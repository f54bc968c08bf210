"""gdb support for Cay: pretty-printers for values and ports, and the command `info cay-isolates`.

Load it with `source cay.py`. It only reads memory, through the table that libcay exports, so it
works on core files and without debug information for the library."""

import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gdb  # type: ignore[import]

WORD = 8
MAX_DEPTH = 3
SHAPE_ARRAY, SHAPE_BYTES, SHAPE_STRING = 3, 4, 5
KIND_REF, KIND_BOOL, KIND_INT, KIND_UINT, KIND_FLOAT, KIND_PORT = range(6)
NUMBER_FORMATS = {"f64": "d", "f32": "f", "i64": "q", "i32": "i", "i16": "h", "i8": "b",
                  "u64": "Q", "u32": "I", "u16": "H", "u8": "B"}


def read_bytes(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size)) if size else b""


def read_int(address: int, size: int = WORD) -> int:
    return int.from_bytes(read_bytes(address, size), "little")


def read_c_string(address: int) -> str:
    return str(gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string(errors="replace"))


@functools.cache
def read_layout(address: int) -> dict[str, int]:
    layout = {}
    while name := read_int(address):
        layout[read_c_string(name)] = read_int(address + WORD)
        address += 2 * WORD
    return layout


@functools.cache
def get_layout() -> dict[str, int]:
    return read_layout(int(gdb.parse_and_eval("(unsigned long)&cay_debugger_layout_")))


def clear_layout(_event: object) -> None:
    get_layout.cache_clear()
    read_layout.cache_clear()


def read_member(address: int, member: str, size: int = WORD) -> int:
    return read_int(address + get_layout()[member], size)


def is_frozen(address: int) -> bool:
    start, size = struct.unpack("<QQ", read_bytes(get_layout()["&frozen_range"], 2 * WORD))
    return bool(start < address <= start + size)


def is_managed(address: int) -> bool:
    """Whether the address is in a block of some heap, or in a frozen graph."""
    layout = get_layout()
    table_index, offset = divmod(address - 1, layout["SIDE_TABLE_BYTES"])
    if address % WORD or not 0 <= table_index < layout["SIDE_TABLE_COUNT"]:
        return False
    table = read_int(layout["&side_tables"] + table_index * WORD)
    tag_address = table + layout["side_table.tags"] + offset // layout["BLOCK_BYTES"] * WORD
    return bool(table and read_int(tag_address)) or is_frozen(address)


def get_descriptor(header: int) -> int:
    """The address of the cay_type of an object with this header."""
    layout = get_layout()
    by_shape, builtins, records = struct.unpack("<3Q", read_bytes(layout["&all_type_tables"], 24))
    shape, index = header & 7, header >> 48
    if not 1 <= shape <= SHAPE_STRING:
        raise gdb.MemoryError("invalid header")
    if shape >= SHAPE_ARRAY:
        return int(by_shape + shape * layout["sizeof cay_type"])
    if index < layout["TYPE_FIRST_RECORD"]:
        return int(builtins + index * layout["sizeof cay_type"])
    return read_int(records + index * WORD)


def get_element_limit() -> int:
    return int(gdb.parameter("print elements") or 1 << 62)


def join_limited(items: Iterable[str], depth: int) -> str:
    limit = min(get_element_limit(), 16) if depth else get_element_limit()
    shown = list(itertools.islice(items, limit + 1))
    return "{" + ", ".join(shown[:limit] + ["..."] * (len(shown) > limit)) + "}"


def quote_bytes(address: int, length: int) -> str:
    shown = min(length, get_element_limit())
    text = read_bytes(address, shown).decode(errors="backslashreplace")
    escaped = "".join(c if c.isprintable() and c != '"' else repr(c)[1:-1].replace('"', '\\"')
                      for c in text)
    return f'"{escaped}"' + "..." * (length > shown)


def format_function(address: int) -> str:
    return str(gdb.execute(f"info symbol {address}", to_string=True)).split(" in section ")[0]


def format_immediate(value: int) -> str | None:
    """The encodings are those of <cay/value.h>."""
    if value & 1:
        return str((value - (value >> 63 << 64)) >> 1)
    if value & 3 == 2:
        bits = ((value >> 4 | value << 60) - (5 << 59)) % (1 << 64)
        return repr(struct.unpack("<d", bits.to_bytes(WORD, "little"))[0])
    return {0: "NULL", 4: "false", 12: "true"}.get(value)


def iterate_list(address: int) -> Iterator[int]:
    storage, chunk = read_int(address), get_layout()["CAY_LIST_CHUNK_"]
    head, mask = read_member(address, "cay_list.head_"), read_member(address, "cay_list.mask_")
    for index in range(read_member(address, "cay_list.length_")):
        chunk_index, offset = divmod((head + index) & mask, chunk)
        slots = storage if mask < chunk else read_int(storage + chunk_index * WORD)
        yield read_int(slots + offset * WORD)


def iterate_map(address: int) -> Iterator[tuple[int, int]]:
    storage, depth = read_int(address), read_member(address, "cay_map.depth", 1)
    tables = (read_int(storage + i * WORD) for i in range(1 << depth)) if depth else [storage]
    capacity = read_member(address, "cay_map.capacity", 2)
    for table, _ in itertools.groupby(filter(None, tables)):
        entries = struct.iter_unpack("<QQ", read_bytes(table, capacity * 2 * WORD))
        yield from ((key, value) for key, value in entries if key)


def iterate_weak_map(address: int) -> Iterator[tuple[int, int]]:
    """An entry's references are its key, its value and the next entry."""
    buckets = read_int(address)
    for entry in iterate_list(buckets) if buckets else []:
        while entry:
            key, value, entry = struct.unpack("<3Q", read_bytes(entry, 3 * WORD))
            if key:
                yield key, value


def format_field(record: int, field: int, depth: int) -> str:
    kind, size = read_member(field, "cay_field.kind", 4), read_member(field, "cay_field.size")
    address = record + read_member(field, "cay_field.offset")
    data = read_bytes(address, size)
    number = int.from_bytes(data[:WORD], "little", signed=kind == KIND_INT)
    if kind == KIND_REF:
        return format_value(number, depth + 1)
    if kind == KIND_FLOAT:
        return repr(struct.unpack("<d" if size == WORD else "<f", data)[0])
    if kind == KIND_PORT:
        return format_port(number)
    if kind in (KIND_BOOL, KIND_INT, KIND_UINT):
        return str(bool(number)).lower() if kind == KIND_BOOL else str(number)
    return hex(number) if size == WORD else f"<{size} raw bytes>"


def iterate_fields(record: int, descriptor: int, depth: int) -> Iterator[str]:
    fields = read_member(descriptor, "cay_type.fields")
    for index in range(read_member(descriptor, "cay_type.field_count")):
        field = fields + index * get_layout()["sizeof cay_field"]
        yield f"{read_c_string(read_int(field))} = {format_field(record, field, depth)}"


def format_resource(address: int, name: str) -> str:
    if read_member(address, "resource_object.disposed", 1):
        return f"{name}, disposed"
    handle = read_int(address)
    claim = handle and read_member(handle, "resource_handle.claim")
    native, size, destroy = (claim and read_member(claim, f"cay_claim.{member}")
                             for member in ("native", "bytes", "destroy"))
    if name == "cay_buffer":
        return f"{name} of {size} = {quote_bytes(native, size)}"
    return f"{name} {native:#x}" + (f", destroyed by {format_function(destroy)}" if destroy else "")


def format_object(address: int, depth: int) -> str:
    header = read_int(address - WORD)
    descriptor = get_descriptor(header)
    name, length = read_c_string(read_int(descriptor)), header >> 28
    format_child = functools.partial(format_value, depth=depth + 1)
    if name == "cay_string":
        return quote_bytes(address, length)
    if name == "cay_double":
        return repr(struct.unpack("<d", read_bytes(address, WORD))[0])
    if depth >= MAX_DEPTH:
        return f"{name} {address:#x}"
    if name in ("cay_resource", "cay_buffer"):
        return format_resource(address, name)
    if name == "cay_weak":
        return f"{name} to {format_child(read_int(address))}"
    if name in ("cay_bytes", "cay_builder"):
        if name == "cay_builder":
            address, length = read_int(address), read_member(address, "cay_builder.length")
        return f"{name} of {length} = {quote_bytes(address, length)}"
    items: Iterable[str]
    if name == "cay_array":
        items = (format_child(read_int(address + i * WORD)) for i in range(length))
    elif name == "cay_list":
        length = read_member(address, "cay_list.length_")
        items = map(format_child, iterate_list(address))
    elif name in ("cay_map", "cay_weak_map"):
        length = read_member(address, f"{name}.count")
        entries = iterate_map(address) if name == "cay_map" else iterate_weak_map(address)
        items = (f"[{format_child(key)}] = {format_child(value)}" for key, value in entries)
    elif code := NUMBER_FORMATS.get(name.removeprefix("cay_").removesuffix("_array")):
        length, size = read_member(address, "cay_u8_array.length_"), struct.calcsize(code)
        items = (repr(struct.unpack(code, read_bytes(read_int(address) + i * size, size))[0])
                 for i in range(length))
    else:
        return f"{name} {join_limited(iterate_fields(address, descriptor, depth), depth)}"
    return f"{name} of {length} = {join_limited(items, depth)}"


def format_value(value: int, depth: int = 0) -> str:
    try:
        return format_immediate(value) or format_object(value, depth)
    except gdb.MemoryError:
        return f"<not a live object: {value:#x}>"


def iterate_open_ports() -> Iterator[int]:
    layout = get_layout()
    size, count = layout["sizeof port"], 1 << layout["PORT_SEGMENT_BITS"]
    for index in range(1 << layout["PORT_SLOT_BITS"] - layout["PORT_SEGMENT_BITS"]):
        if not (segment := read_int(layout["&port_segments"] + index * WORD)):
            return
        yield from filter(has_owner, range(segment, segment + count * size, size))


def has_owner(port: int) -> bool:
    """Only a plain port or an inbox that is open has an owner and a queue."""
    layout = get_layout()
    state, slot_bits = read_member(port, "port.state"), layout["PORT_SLOT_BITS"]
    return bool(state and not state & layout["PORT_FREE"] and state >> slot_bits & 3 <= 1
                and read_member(port, "port.service.id") >> slot_bits == state >> slot_bits)


def format_queue(port: int) -> str:
    count = read_member(port, "port.sent_count") - read_member(port, "port.taken_count")
    size = read_member(port, "port.sent") - read_member(port, "port.taken")
    bound = read_member(port, "port.bound")
    return f"{count} queued, {size} bytes" + (f" of {bound}" if bound < 1 << 62 else "")


def get_isolate_name(isolate: int) -> str:
    return read_c_string(read_member(isolate, "isolate.name"))


def format_port(port_id: int) -> str:
    if not port_id:
        return "no port"
    layout = get_layout()
    slot_bits = layout["PORT_SLOT_BITS"]
    index, slot = divmod(port_id % (1 << slot_bits), 1 << layout["PORT_SEGMENT_BITS"])
    segment = read_int(layout["&port_segments"] + index * WORD)
    port = segment + slot * layout["sizeof port"]
    kind = ("port", "inbox", "reply port", "proxy")[port_id >> slot_bits & 3]
    state = segment and read_member(port, "port.state")
    if state >> slot_bits == port_id >> slot_bits and not state & layout["PORT_FREE"]:
        if kind in ("reply port", "proxy"):
            return f"{kind} {port_id:#x}"
        if has_owner(port):
            name = get_isolate_name(read_member(port, "port.service.owner"))
            return f'{kind} {port_id:#x} of "{name}" ({format_queue(port)})'
    return f"{kind} {port_id:#x} (closed)"


def format_isolate(isolate: int) -> str:
    layout = get_layout()
    callback = read_member(isolate, "isolate.failure.callback")
    is_worker = read_member(isolate, "isolate_member.worker")
    if read_member(isolate, "isolate.blocked", 1) and callback:
        state = "blocked"
    elif read_member(isolate, "isolate.with_host", 1):
        state = "in host"
    else:
        is_awake = read_member(isolate, "waker.state", 4) == layout["WAKER_AWAKE"]
        state = "running" if is_awake else "resting"
    flags = read_member(isolate, "waker.interrupt_flags", 4)
    words = [state + (f" in {format_function(callback)}" if callback else "")]
    words += ["worker"] * bool(is_worker)
    words += ["lightweight"] * read_member(isolate, "isolate.lightweight", 1)
    words += [word for word, flag in (("paused", "PAUSE"), ("stopping", "STOPPING"),
                                      ("killed", "KILL")) if flags & layout[f"INTERRUPT_{flag}"]]
    return f'"{get_isolate_name(isolate)}": ' + ", ".join(words)


class IsolatesCommand(gdb.Command):  # type: ignore[misc]
    """List Cay's isolates, oldest first, with their state and the queues of their ports.
Usage: info cay-isolates [NAME]"""

    def invoke(self, name: str, _from_tty: bool) -> None:
        ports_by_isolate: dict[int, list[int]] = {}
        for port in iterate_open_ports():
            ports_by_isolate.setdefault(read_member(port, "port.service.owner"), []).append(port)
        for isolate in sorted(ports_by_isolate,
                              key=lambda each: read_member(each, "isolate_member.started_at")):
            if name and get_isolate_name(isolate) != name:
                continue
            print(format_isolate(isolate))
            for port in ports_by_isolate[isolate]:
                port_id = read_member(port, "port.service.id")
                kind = "inbox" if port_id == read_member(isolate, "isolate.inbox") else "port"
                handler = read_member(port, "port.service.handler")
                print(f"  {kind} {port_id:#x}: {format_queue(port)}, "
                      + (f"handler {format_function(handler)}" if handler else "no handler"))


class Printer:
    def __init__(self, to_string: Callable[[], object]) -> None:
        self.to_string = to_string


def is_readable(address: int) -> bool:
    try:
        return bool(read_bytes(address, 1))
    except gdb.MemoryError:
        return False


def find_pointer_printer(address: int, target: Any) -> Printer | None:
    """A `void *` may be any value or a C pointer. A pointer to a struct must name its type."""
    is_void = target.code == gdb.TYPE_CODE_VOID
    if not address or not (is_void or target.code == gdb.TYPE_CODE_STRUCT):
        return None
    if is_void and format_immediate(address) and not is_readable(address):
        return Printer(lambda: f"{address:#x} <cay value {format_immediate(address)}>")
    if not is_managed(address):
        return None
    name = read_c_string(read_int(get_descriptor(read_int(address - WORD))))
    if not is_void and name != (target.tag or "").split("::")[-1]:
        return None
    return Printer(lambda: f"{address:#x} {'frozen ' * is_frozen(address)}{format_value(address)}")


def find_printer(value: Any) -> Printer | None:
    value_type = value.type.strip_typedefs()
    tag = value_type.tag or ""
    try:
        if value_type.code == gdb.TYPE_CODE_PTR:
            target = value_type.target().strip_typedefs()
            return find_pointer_printer(int(value) % (1 << 64), target)
        if tag == "cay_port":
            text = format_port(int(value["id"]))
            return Printer(lambda: text)
        if tag.startswith("cay::ref<"):
            return Printer(lambda: value["object_"])
        if "needs_cay_raw_" in tag:
            return Printer(lambda: value["cay_contents_"])
        if tag.startswith("cay_") and value.address is not None:
            return find_pointer_printer(int(value.address), value_type)
    except gdb.error:
        pass  # libcay is not loaded yet, or the pointer is not to the start of an object
    return None


gdb.pretty_printers.append(find_printer)
IsolatesCommand("info cay-isolates", gdb.COMMAND_STATUS)
for registry in gdb.events.new_objfile, gdb.events.exited:
    registry.connect(clear_layout)
