/* The public calls of libcay-cbor, and the header of its files. */
#include <cay/cbor.h>

#include "base/arithmetic.h"
#include "extensions/cbor/decoder.h"
#include "extensions/cbor/encoder.h"
#include "extensions/cbor/file.h"
#include "extensions/cbor/type_set.h"
#include <inttypes.h>

/* The file is 55799(["cay", version, value]). */
static constexpr uint8_t FILE_MAGIC[] = {0xD9, 0xD9, 0xF7, 0x83, 0x63, 'c', 'a', 'y'};
enum { FILE_VERSION = 1 };

enum { INLINE_BYTES = 512, INLINE_TYPE_COUNT = 16, MAX_SHOWN_PATH_BYTES = 80 };

/* One call. It runs under cay_try, so that a failure or a kill frees its vectors. */
typedef struct operation {
    cay_status (*run)(struct operation *self);
    const cay_cbor_options *options;
    const char *path;
    const void *input; /* a value to encode, or `input_size` bytes to decode */
    size_t input_size;
    codec config;
    vector bytes;
    void *result;
    cay_status status;
} operation;

static void free_operation(void *context) {
    operation *self = context;
    vector_free(&self->bytes);
    vector_free(&self->config.allowed_types);
}

static void run_guarded(void *context) {
    operation *self = context;
    self->status = cay_defer(free_operation, self);
    if (!self->status) self->status = self->run(self);
}

/* Prefixes the error detail with the call and the end of the path. */
static cay_status report_error(cay_status status, const char *call, const char *path) {
    if (!path) return cay_proxy_error(status, "%s: %s", call, cay_error_detail());
    size_t omitted = saturating_sub(strlen(path), MAX_SHOWN_PATH_BYTES);
    return cay_proxy_error(status, "%s: %s%s: %s", call, omitted ? "..." : "", path + omitted,
                           cay_error_detail());
}

static cay_status report_null(const char *call, const char *parameter) {
    return cay_proxy_error(CAY_INVALID, "%s: `%s` is NULL", call, parameter);
}

/* `result` may be nullptr. */
static cay_status run_operation(const char *call, operation *self, void **result) {
    if (!cay_self().id) return cay_proxy_error(CAY_INVALID, "%s: this thread is no isolate", call);
    static const cay_cbor_options defaults = {};
    const cay_cbor_options *options = self->options = self->options ? self->options : &defaults;
    if (options->type_count && !options->types) return report_null(call, "options->types");
    const record_layout *inline_types[INLINE_TYPE_COUNT];
    self->config =
        (codec){.max_bytes = options->max_bytes ? min_u64(options->max_bytes, SIZE_MAX / 64)
                                                : CAY_CBOR_DEFAULT_MAX_BYTES,
                .max_objects = options->max_objects ? options->max_objects : SIZE_MAX,
                .allowed_types = VECTOR_IN(inline_types)};
    cay_status status = cay_try(run_guarded, self);
    if (!status) status = self->status;
    if (status) return report_error(status, call, self->path);
    if (result) *result = self->result;
    return CAY_OK;
}

static cay_status allow_types(operation *self) {
    cay_status status = CAY_OK;
    for (size_t i = 0; !status && i < self->options->type_count; i++)
        status = type_set_add(&self->config.allowed_types, self->options->types[i]);
    return status;
}

static cay_status encode_to_bytes(operation *self) {
    cay_status status = codec_encode(&self->config, self->input, &self->bytes, nullptr);
    if (!status) self->result = cay_bytes_from(self->bytes.data, self->bytes.size);
    return status;
}

cay_status cay_cbor_encode(const void *value, const cay_cbor_options *options,
                           cay_bytes **encoding) {
    if (!encoding) return report_null(__func__, "encoding");
    uint8_t storage[INLINE_BYTES];
    operation self = {encode_to_bytes, options, .input = value, .bytes = VECTOR_IN(storage)};
    void *result = nullptr;
    cay_status status = run_operation(__func__, &self, &result);
    *encoding = result;
    return status;
}

static cay_status decode_input(operation *self) {
    cay_status status = allow_types(self);
    if (status) return status;
    return codec_decode(&self->config, self->input, 0, self->input_size, &self->result);
}

cay_status cay_cbor_decode(const void *data, size_t size, const cay_cbor_options *options,
                           void **value) {
    if (!value) return report_null(__func__, "value");
    *value = nullptr;
    if (!data && size) return report_null(__func__, "data");
    operation self = {decode_input, options, .input = data, .input_size = size};
    return run_operation(__func__, &self, value);
}

static cay_status save_file(operation *self) {
    vector_append(&self->bytes, FILE_MAGIC, sizeof FILE_MAGIC);
    item_put_head(&self->bytes, ITEM_UINT, FILE_VERSION);
    cay_status status = codec_encode(&self->config, self->input, &self->bytes, nullptr);
    return status ? status : file_replace(self->path, self->bytes.data, self->bytes.size);
}

cay_status cay_cbor_save(const char *path, const void *value, const cay_cbor_options *options) {
    if (!path) return report_null(__func__, "path");
    return run_operation(__func__, &(operation){save_file, options, path, .input = value}, nullptr);
}

static cay_status read_file_header(const vector *file, size_t *value_offset) {
    for (size_t offset = 0; offset < sizeof FILE_MAGIC; offset++) {
        if (offset == file->size)
            return cay_proxy_error(CAY_INVALID, "offset %zu: truncated input", offset);
        if (file->data[offset] != FILE_MAGIC[offset])
            return cay_proxy_error(CAY_INVALID, "offset %zu: it is not a Cay file", offset);
    }
    reader input = {file->data + sizeof FILE_MAGIC, file->data + file->size};
    item_head version;
    item_read(&input, &version);
    if (version.kind != ITEM_UINT)
        return cay_proxy_error(CAY_INVALID, "offset %zu: expected a version, found %s",
                               sizeof FILE_MAGIC, item_describe(version.kind));
    if (version.argument != FILE_VERSION)
        return cay_proxy_error(CAY_INVALID, "offset %zu: expected version %d, found %" PRIu64,
                               sizeof FILE_MAGIC, FILE_VERSION, version.argument);
    *value_offset = (size_t)(input.cursor - file->data);
    return CAY_OK;
}

static cay_status load_file(operation *self) {
    size_t value_offset = 0;
    cay_status status = allow_types(self);
    if (!status) status = file_read_all(self->path, self->config.max_bytes, &self->bytes);
    if (!status) status = read_file_header(&self->bytes, &value_offset);
    if (status) return status;
    return codec_decode(&self->config, self->bytes.data, value_offset, self->bytes.size,
                        &self->result);
}

cay_status cay_cbor_load(const char *path, const cay_cbor_options *options, void **value) {
    if (!value) return report_null(__func__, "value");
    *value = nullptr;
    if (!path) return report_null(__func__, "path");
    return run_operation(__func__, &(operation){load_file, options, .path = path}, value);
}

/* The loader gets copies of its arguments, because a killed caller's stack goes away first. */
CAY_RECORD(cay_cbor_load_request, CAY_REF(cay_string, path), CAY_REF(cay_bytes, types),
           CAY_FIELD(size_t, max_bytes), CAY_FIELD(size_t, max_objects));
CAY_RECORD(cay_cbor_load_result, CAY_REF(void, frozen), CAY_REF(cay_string, detail),
           CAY_FIELD(cay_status, status));

static cay_status load_and_freeze(operation *self) {
    cay_status status = load_file(self);
    vector_free(&self->bytes);
    return status ? status : cay_freeze(self->result, &self->result);
}

static void run_loader(void *message) {
    const cay_cbor_load_request *request = message;
    cay_cbor_options options = {(const cay_type *const *)(const void *)cay_data(request->types),
                                cay_length(request->types) / sizeof(cay_type *), request->max_bytes,
                                request->max_objects};
    operation self = {load_and_freeze, &options, .path = cay_chars(request->path)};
    void *frozen = nullptr;
    cay_status status = run_operation("cay_cbor_load_frozen", &self, &frozen);
    cay_string *detail = status ? cay_string_new(cay_error_detail()) : nullptr;
    cay_cbor_load_result *result = cay_new(cay_cbor_load_result);
    result->status = status;
    cay_set(result, frozen, frozen);
    cay_set(result, detail, detail);
    cay_exit(result);
}

static cay_status join_loader(operation *self) {
    cay_cbor_load_request *request = cay_new(cay_cbor_load_request);
    cay_set(request, path, cay_string_new(self->path));
    cay_set(request, types,
            cay_bytes_from(self->options->types, self->options->type_count * sizeof(cay_type *)));
    request->max_bytes = self->config.max_bytes;
    request->max_objects = self->config.max_objects;
    cay_port loader;
    cay_isolate_options options = {.name = "cay-cbor-loader", .bond = CAY_DEPENDENT};
    cay_status status = cay_spawn(run_loader, request, &options, &loader);
    return status ? status : cay_join(loader, CAY_FOREVER, &self->result);
}

cay_status cay_cbor_load_frozen(const char *path, const cay_cbor_options *options, void **frozen) {
    if (!frozen) return report_null(__func__, "frozen");
    *frozen = nullptr;
    if (!path) return report_null(__func__, "path");
    void *message = nullptr;
    operation self = {join_loader, options, .path = path};
    cay_status status = run_operation(__func__, &self, &message);
    if (status) return status;
    const cay_cbor_load_result *result = message;
    if (!result) return report_error(cay_proxy_error(CAY_STOPPED, "stopped"), __func__, path);
    if (result->status) return cay_proxy_error(result->status, "%s", cay_chars(result->detail));
    *frozen = result->frozen;
    return CAY_OK;
}
