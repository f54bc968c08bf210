/* The index: a JSON object from a file, published as a frozen map and reloaded when it changes. */
#include "http.h"

CAY_RECORD(index_loader, CAY_RAW(index_callback *, on_ready), CAY_RAW(cay_task, read_task));

/* Returns why it failed, or nullptr. Requests keep using the previous version meanwhile. */
static const char *publish_index(const cay_buffer *contents, json_error_t *error) {
    json_t *object = json_loadb((char *)cay_data(contents), cay_length(contents), 0, error);
    if (!json_is_object(object)) {
        json_decref(object);
        return object ? "expected a JSON object" : error->text;
    }
    cay_map *index = cay_map_new();
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
        cay_map_set(index, cay_string_new(key), encode_json(json_incref(value)));
    json_decref(object);
    void *frozen;
    if (cay_freeze(index, &frozen) || cay_publish("index", frozen)) return cay_error_detail();
    metrics.index_loads++;
    return nullptr;
}

static void on_index_read(cay_status status, void *contents, void *context) {
    index_loader *self = context;
    if (status == CAY_CANCELLED) return;
    json_error_t error;
    const char *cause = status == CAY_OK ? publish_index(contents, &error) : cay_error_detail();
    if (cause && self->on_ready) cay_fail("%s: %s", settings.index_path, cause);
    if (cause) fprintf(stderr, "cay-http: %s: %s\n", settings.index_path, cause);
    if (self->on_ready) self->on_ready();
    self->on_ready = nullptr;
}

static void read_index(void *context) {
    index_loader *self = context;
    cay_cancel(self->read_task); /* so that an older version cannot arrive last */
    require_ok(cay_file_read(settings.index_path, nullptr, on_index_read, self, &self->read_task));
}

void start_index(index_callback *on_ready) {
    index_loader *self = cay_new(index_loader);
    self->on_ready = on_ready;
    require_ok(cay_watch_path(settings.index_path, read_index, self, nullptr));
    read_index(self);
}
