/* A shared object that uses Cay, for the hosts beside it to load. */
#include "plugin.h"

#include <stdio.h>

void *plugin_move(void *value) {
    if (!cay_as(point, value)) return NULL;
    point *moved = cay_new(point);
    cay_set(moved, label, cay_string_new("moved"));
    moved->x = ((point *)value)->x + 1;
    return moved;
}

static void show(cay_status status, void *result, void *context) {
    const point *moved = result;
    if (status == CAY_OK) printf("%s to %d\n", cay_chars(moved->label), moved->x);
}

static void start(void *argument) {
    point *origin = cay_new(point);
    origin->x = 3;
    cay_offload(plugin_move, origin, show, NULL);
}

int plugin_main(void) { return cay_run(start, NULL, NULL); }
