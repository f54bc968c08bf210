/* A record from one header is one type in a program and in a shared object that it loads, and
 * stays so after that is unloaded. */
#include "plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

CAY_RECORD(lookalike, CAY_REF(cay_string, label), CAY_FIELD(int, x));

static void start(void *path) {
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL), *(*move)(void *);
    if (!plugin) cay_fail("%s", dlerror());
    *(void **)&move = dlsym(plugin, "plugin_move");
    /* The plugin is the first to use the type, so the description that Cay keeps came from it. */
    if (move(cay_new(lookalike))) cay_fail("the plugin took another type for a point");
    point *moved = cay_as(point, move(cay_new(point)));
    if (!moved || moved->x != 1) cay_fail("the plugin's point is not the program's");
    dlclose(plugin);
    cay_collect();
    if (cay_type_of(moved) == CAY_TYPE(point) &&
        strcmp(cay_type_of(moved)->fields[0].name, "label") == 0)
        puts("one type");
}

int main(int argc, char **argv) { return cay_run(start, argv[1], NULL); }
