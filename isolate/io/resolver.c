/* Resolves host names with getaddrinfo, as an I/O job. */
#include "isolate/io/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

resolver_job *resolver_job_new(const io_job_kind *kind, const char *call,
                               const socket_endpoint *endpoint) {
    resolver_job *job = io_job_new(kind, sizeof *job);
    if (!job) return nullptr;
    job->call = call;
    job->endpoint = *endpoint;
    return job;
}

void resolver_job_destroy(io_job *job) { free(((resolver_job *)job)->addresses); }

static cay_status report_resolver_error(const resolver_job *job, int error) {
    const char *host = job->endpoint.host;
    /* glibc reports an unknown name when it has no descriptor to read its configuration with. */
    if (error == EAI_SYSTEM || errno == EMFILE || errno == ENFILE)
        return io_error(errno, "%s: cannot resolve \"%s\"", job->call, host);
    cay_status status = CAY_IO_ERROR;
    if (error == EAI_NONAME || error == EAI_NODATA || error == EAI_ADDRFAMILY)
        status = CAY_NOT_FOUND;
    if (error == EAI_MEMORY) status = CAY_NO_MEMORY;
    return error_set(status, "%s: cannot resolve \"%.150s\": %s", job->call, host,
                     gai_strerror(error));
}

static cay_status store_addresses(resolver_job *job, const struct addrinfo *entries) {
    size_t capacity = 1;
    for (const struct addrinfo *entry = entries->ai_next; entry; entry = entry->ai_next) capacity++;
    job->addresses = calloc(capacity, sizeof *job->addresses);
    if (!job->addresses)
        return error_set(CAY_NO_MEMORY, "%s: cannot allocate %zu addresses", job->call, capacity);
    for (const struct addrinfo *entry = entries; entry; entry = entry->ai_next) {
        size_t index = 0, length = min_u64(entry->ai_addrlen, sizeof job->addresses->local);
        while (index < job->address_count &&
               memcmp(&job->addresses[index].any, entry->ai_addr, length) != 0)
            index++;
        if (index < job->address_count) continue;
        memcpy(&job->addresses[index].local, entry->ai_addr, length);
        job->addresses[job->address_count++].length = (socklen_t)length;
    }
    return CAY_OK;
}

cay_status resolver_job_run(io_job *job) {
    resolver_job *own = (resolver_job *)job;
    socket_endpoint *endpoint = &own->endpoint;
    if (!endpoint->host[0])
        return store_addresses(own, &(struct addrinfo){.ai_addr = &endpoint->address.any,
                                                       .ai_addrlen = endpoint->address.length});
    char service[8];
    snprintf(service, sizeof service, "%u", endpoint->port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *entries;
    errno = 0;
    int error = getaddrinfo(endpoint->host, service, &hints, &entries);
    if (error) return report_resolver_error(own, error);
    cay_status status = store_addresses(own, entries);
    freeaddrinfo(entries);
    return status;
}

static cay_status create_address_array(void *job, void **value) {
    const resolver_job *own = job;
    cay_array *texts = cay_array_new(own->address_count);
    char text[ADDRESS_TEXT_BYTES];
    for (size_t i = 0; i < own->address_count; i++)
        cay_array_set(texts, i, cay_string_new(address_format(&own->addresses[i], text)));
    *value = texts;
    return CAY_OK;
}

static const io_job_kind resolve_kind = {.pool = IO_POOL_NETWORK,
                                         .run = resolver_job_run,
                                         .finish = io_request_finish,
                                         .create_value = create_address_array,
                                         .destroy = resolver_job_destroy};

cay_status cay_resolve(const char *address, uint64_t timeout, cay_done *done, void *context,
                       cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!done) return NULL_ARGUMENT(done);
    socket_endpoint endpoint;
    cay_status status = address_parse(__func__, address, &endpoint);
    if (status) return status;
    resolver_job *job = resolver_job_new(&resolve_kind, __func__, &endpoint);
    return job ? io_request_start(self, &job->job, timeout, done, context, handle) : CAY_NO_MEMORY;
}
