"""Generates loops that allocate while indexing with offsets, which lets an optimiser keep only a
pointer far outside the object, and runs them with CAY_DEBUG=stress.

Usage: offset_loops.py COMPILER c|c++ FLAG_OR_LIBRARY..."""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

STEPS = 12

# The statements that create the data, and the expression that reads the element at {}.
SOURCES = {
    "string": ("const char *p = cay_chars(make_string());", "p[{}]"),
    "inner_block": ("const char *p = NULL; if (from) { p = cay_chars(make_string()); }", "p[{}]"),
    "array": ("cay_array *p = make_array();", "cay_to_int(cay_array_get(p, {}))"),
    "list": ("cay_list *p = make_list();", "cay_to_int(cay_list_get(p, {}))"),
    **{
        f"{kind}_{bits}": (
            f"const uint{bits}_t *p = (const uint{bits}_t *){access}(make_{kind}({bits // 8}));",
            "p[{}]",
        )
        for kind, access, bits in (("bytes", "cay_data", 8), ("bytes", "cay_data", 64),
                                   ("buffer", "cay_data", 32), ("resource", "cay_native", 64))
    },
    "elements": ("const int32_t *p = cay_elements(make_numbers());", "p[{}]"),
    "element_data": ("const int32_t *p = (int32_t *)cay_element_data(make_numbers());", "p[{}]"),
    "span": ("const char *p = cay_span_of(make_string(), 0, ELEMENTS).bytes;", "p[{}]"),
    "field": ("series *r = make_series();", "cay_raw(r, totals)[{}]"),
    "field_pointer": ("const long *p = cay_raw(make_series(), totals);", "p[{}]"),
    "loaded_record": ("const series *r = make_series_parent()->next;", "cay_raw(r, name)[{}]"),
    "message_row": ("const int *p = cay_raw(receive_series(), matrix)[1];", "p[{}]"),
    "nested_struct": ("nested_array *p = &cay_raw(make_series(), nested);", "p->values[{}]"),
    "struct_array": ("element_struct *p = cay_raw(make_series(), structs);", "p[{}].value"),
    "union": ("const uint8_t *p = cay_raw(make_series(), variant).bytes;", "p[{}]"),
    "field_data": (
        "long *p = (long *)cay_field_data(make_series(), &CAY_TYPE(series)->fields[1]);", "p[{}]"),
}

# The loop's header, its index, and the element that this selects in iteration k.
SHAPES: dict[str, tuple[str, str, Callable[[int], int]]] = {
    "forward": ("i = lo; i < hi; i++", "i - lo", lambda k: k),
    "backward": ("i = hi; i > lo; i--", "i - lo - 1", lambda k: STEPS - 1 - k),
    "mirrored": ("i = lo; i < hi; i++", "hi - i", lambda k: STEPS - k),
    "strided": ("i = lo; i < hi; i++", "(i - lo) * 3 + 1", lambda k: 3 * k + 1),
    "stepped": ("i = 4 * lo; i != 4 * hi; i += 4", "i - 4 * lo", lambda k: 4 * k),
    "negative": ("i = -hi; i != -lo; i++", "i + hi", lambda k: k),
    "indirect": ("i = 0; i < hi - lo; i++", "index_table[i] + -from", lambda k: k),
}

# Compilers rewrite the most with `long`. The count is coprime with that of the shapes.
INDEX_TYPES = ("long", "size_t", "long", "int")

# The loop is in a function of its own, which is called in tail position with the only pointer.
TAIL_CALL = """
__attribute__((noinline)) static long sum_tail(const long *p, long lo, long hi) {
    long sum = 0;
    for (long k = 0; k < hi - lo; k++) {
        allocate_and_collect();
        sum += p[index_table[k] + -lo];
    }
    for (long i = lo; i < hi; i++) {
        allocate_and_collect();
        sum += p[i - lo];
    }
    return sum;
}
__attribute__((noinline)) static long sum_parameter(series *r, long lo, long hi) {
    return sum_tail(cay_raw(r, totals), lo, hi);
}
static long tail_call(long lo, long hi) { return sum_parameter(make_series(), lo, hi); }"""


def generate_source() -> str:
    functions = [TAIL_CALL]
    table = [f'{{"tail_call", tail_call, {STEPS * (STEPS + 1)}}},']
    for (source, shape), index_type in zip(itertools.product(SOURCES, SHAPES),
                                           itertools.cycle(INDEX_TYPES)):
        create, read = SOURCES[source]
        header, index, element = SHAPES[shape]
        name = f"{source}_{shape}_{index_type}"
        functions.append(f"""
static long {name}(long from, long to) {{
    {index_type} lo = from, hi = to;
    {create}
    {{ uintptr_t word; clear_words(&word, 1); }}
    {{ uintptr_t words[4]; clear_words(words, 4); }}
    long sum = 0;
    for ({index_type} {header}) {{
        allocate_and_collect();
        sum += {read.format(index)};
    }}
    return sum;
}}""")
        table.append(f'{{"{name}", {name}, {sum(element(k) + 1 for k in range(STEPS))}}},')
    return "\n".join(['#include "offset_loops.h"', *functions,
                      "const offset_loop offset_loops[] = {", *table, "{NULL, NULL, 0}};\n"])


def main() -> int:
    compiler, language, *flags = sys.argv[1:]
    directory = Path(__file__).parent
    with tempfile.TemporaryDirectory() as temporary_directory:
        source = Path(temporary_directory, "loops.c")
        program = source.with_suffix("")
        source.write_text(generate_source())
        subprocess.run([compiler, "-pthread", f"-I{directory}", "-o", program,
                        f"-x{language}", source, "-xc", directory / "offset_loops.c", "-xnone",
                        *flags], check=True)
        environment = {**os.environ, "CAY_DEBUG": "stress"}
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        control = subprocess.run([program, "control"], env=environment, capture_output=True)
        if b"stale pointer" not in control.stderr:
            sys.exit("the read of an object with no root was not detected")
        loops = subprocess.run(program, env=environment, stderr=subprocess.PIPE, text=True)
        if loops.returncode:
            print(*loops.stderr.splitlines()[-3:], sep="\n")  # the last loop, and the cause
        return loops.returncode


if __name__ == "__main__":
    sys.exit(main())
