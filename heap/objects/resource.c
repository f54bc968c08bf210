/* The public calls on resources and buffers. */
#include "heap/objects/resource.h"

#include "base/exception.h"
#include "heap/allocate.h"
#include "heap/state.h"
#include "heap/type.h"

static constexpr size_t MAX_NATIVE_BYTES = SIZE_MAX / 4;

static resource_object *check_resource(const void *value, const char *call) {
    if (!is_object(value) || !header_is_resource(cay_header_(value)))
        cay_bad_value_(call, "a resource or a buffer", value);
    return (resource_object *)value;
}

static resource_object *check_usable(const void *value, const char *call) {
    resource_object *object = check_resource(value, call);
    if (object->disposed)
        heap_raise(CAY_DISPOSED, "%s: the %s was used after cay_dispose", call,
                   type_name_of(value));
    return object;
}

static void *attempt_admission(heap *h, void *bytes) {
    return quota_admit(h, *(const size_t *)bytes) ? h : nullptr;
}

/* Collects until `bytes` more native bytes fit, or sets cay_error_detail(). It never unwinds. */
static bool reserve_native_bytes(heap *h, size_t bytes) {
    if (bytes <= MAX_NATIVE_BYTES && allocate_or_reclaim(h, bytes, true, attempt_admission, &bytes))
        return true;
    if (!pressure_explain_refusal(h))
        error_set(CAY_NO_MEMORY, "%zu native bytes do not fit the limit of %zu, with %zu in use",
                  bytes, h->quota.limit_bytes, heap_used_bytes(h));
    return false;
}

/* It never unwinds, since the caller must destroy the native object if this returns NULL. */
static resource_object *try_allocate_object(heap *h, unsigned type, size_t native_bytes) {
    uint64_t header = resource_header(type);
    char *memory =
        reserve_native_bytes(h, native_bytes) ? allocate_small(h, header_bytes(header)) : nullptr;
    if (!memory) return nullptr;
    resource_object *object = (resource_object *)(void *)(memory + WORD_BYTES);
    *header_of(object) = header;
    *object = (resource_object){};
    return object;
}

static bool attach_handle(heap *h, resource_object *object, resource_handle *handle) {
    if (!handle) return !error_set(CAY_NO_MEMORY, "the system refused memory for a resource");
    object->handle = handle;
    resource_handle_attach(h, object);
    return true;
}

/* On failure it sets cay_error_detail(), returns NULL and leaves the native object to the caller.
 */
static void *try_wrap_native(unsigned type, cay_claim model) {
    heap *h = heap_current();
    resource_object *object = try_allocate_object(h, type, model.bytes);
    if (!object && model.bytes <= MAX_NATIVE_BYTES && !h->host->can_unwind(h->owner)) {
        allocate_fail(h);
        object = cay_allocate_zeroed_(resource_header(type), sizeof *object, false);
    }
    return object && attach_handle(h, object, resource_handle_create(model)) ? object : nullptr;
}

static void *wrap_native(unsigned type, cay_claim model) {
    void *object = try_wrap_native(type, model);
    if (object) return object;
    if (model.destroy)
        exception_call("a resource destructor", model.destroy, model.destroy_argument);
    heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
}

/* Polling may unwind, so it follows the point at which the heap owns the native object. */
static void *wrap_native_and_poll(unsigned type, cay_claim model) {
    void *object = wrap_native(type, model);
    allocate_poll(heap_current());
    return object;
}

cay_resource *resource_new_unless_refused(void *native, cay_destroy_fn destroy) {
    heap *h = heap_current();
    pressure_note_resource(h);
    cay_claim model = {0, native, 0, destroy, native, false};
    return h->host->can_unwind(h->owner) ? wrap_native(TYPE_RESOURCE, model)
                                         : try_wrap_native(TYPE_RESOURCE, model);
}

cay_resource *cay_resource_new(void *native, cay_destroy_fn destroy,
                               const cay_resource_options *options) {
    cay_resource_options chosen = options ? *options : (cay_resource_options){};
    return wrap_native_and_poll(
        TYPE_RESOURCE, (cay_claim){0, native, chosen.bytes, destroy, native, chosen.thread_bound});
}

cay_buffer *cay_buffer_wrap(void *data, size_t length, cay_destroy_fn destroy, void *context) {
    return wrap_native_and_poll(TYPE_BUFFER, (cay_claim){0, data, length, destroy, context, false});
}

static cay_buffer *create_buffer(size_t length, bool may_fail) {
    heap *h = heap_current();
    resource_object *object =
        cay_allocate_zeroed_(resource_header(TYPE_BUFFER), sizeof *object, may_fail);
    if (!object) return nullptr;
    if (!reserve_native_bytes(h, length)) {
        if (may_fail) return nullptr;
        allocate_fail(h);
    }
    cay_claim model;
    if (native_allocate_bytes(length, &model)) {
        if (attach_handle(h, object, resource_handle_create(model))) return (cay_buffer *)object;
        exception_call("a resource destructor", model.destroy, model.destroy_argument);
    }
    error_set(CAY_NO_MEMORY, "the system refused memory for a buffer of %zu bytes", length);
    if (!may_fail) heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    return nullptr;
}

cay_buffer *cay_buffer_new(size_t length) { return create_buffer(length, false); }

cay_buffer *cay_try_buffer_new(size_t length) { return create_buffer(length, true); }

void *resource_data(const void *value, const char *call) {
    const resource_handle *handle = check_usable(value, call)->handle;
    return handle ? handle->claim->native : nullptr;
}

size_t resource_length(const void *value) {
    const resource_handle *handle = check_usable(value, "cay_length")->handle;
    return handle ? handle->claim->bytes : 0;
}

/* A second handle to a native object adds no charge. */
void *resource_clone(const void *value) {
    const resource_object *original = check_usable(value, "cay_clone");
    unsigned type = header_type(cay_header_(value));
    if (type == TYPE_BUFFER && !original->frozen) {
        size_t length = resource_length(value);
        cay_buffer *copy = cay_buffer_new(length);
        length = min_u64(length, resource_length(value)); /* the soft-limit callback may clear it */
        if (length) __builtin_memcpy(cay_data(copy), cay_data(value), length);
        return copy;
    }
    resource_object *copy = cay_allocate_zeroed_(resource_header(type), sizeof *copy, false);
    copy->frozen = check_usable(value, "cay_clone")->frozen;
    if (original->handle &&
        !attach_handle(heap_current(), copy, resource_handle_share(original->handle->claim)))
        heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    return copy;
}

void *cay_native_(const void *resource) { return resource_data(resource, "cay_native"); }

bool cay_resource_has_destructor(const void *value, cay_destroy_fn destroy) {
    return cay_as(cay_resource, value) && resource_data(value, __func__) &&
           ((const resource_object *)value)->handle->claim->destroy == destroy;
}

cay_claim *claim_retain(cay_claim *claim) {
    fetch_add(&claim->count, 1);
    return claim;
}

void cay_dispose(void *resource) {
    heap *h = heap_current();
    resource_object *object = check_resource(resource, "cay_dispose");
    check_mutable(object, "cay_dispose");
    if (!heap_accepts(h, resource))
        error_abort("cay_dispose: `resource` (%p) is not in this isolate's heap", resource);
    object->disposed = true;
    resource_handle_detach(h, object);
}

bool cay_is_disposed(const void *resource) {
    return check_resource(resource, "cay_is_disposed")->disposed;
}

void cay_buffer_clear(cay_buffer *buffer) {
    resource_object *object = check_usable(buffer, "cay_buffer_clear");
    check_mutable(object, "cay_buffer_clear");
    resource_handle_detach(heap_current(), object);
}

/* A buffer in a frozen graph is read-only memory, and is frozen already. */
void cay_buffer_freeze(cay_buffer *buffer) {
    resource_object *object = check_usable(buffer, "cay_buffer_freeze");
    if (!object->frozen) object->frozen = true;
}

bool cay_buffer_is_frozen(const cay_buffer *buffer) {
    return check_usable(buffer, "cay_buffer_is_frozen")->frozen;
}

cay_claim *cay_claim_new(const void *resource) {
    const resource_handle *handle = check_usable(resource, "cay_claim_new")->handle;
    if (!handle) return nullptr;
    if (handle->claim->thread_bound)
        heap_raise(CAY_INVALID, "cay_claim_new: `resource` is bound to its thread");
    return claim_retain(handle->claim);
}
