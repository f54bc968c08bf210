/* Loads Cay through a plugin, and uses it from a thread that started before it was loaded; then
 * unloads it and does so again. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *use_plugin(void *path) {
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    int (*plugin_main)(void);
    *(void **)&plugin_main = dlsym(plugin, "plugin_main");
    if (plugin_main() != 0 || dlclose(plugin) != 0) exit(1);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, use_plugin, argv[1]) || pthread_join(thread, NULL)) return 1;
    use_plugin(argv[1]);
    return 0;
}
