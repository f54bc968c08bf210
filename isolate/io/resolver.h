/* Resolves host names with getaddrinfo, as an I/O job. */
#ifndef ISOLATE_IO_RESOLVER_H
#define ISOLATE_IO_RESOLVER_H

#include "isolate/io/address.h"
#include "isolate/io/io_job.h"

typedef struct resolver_job {
    io_job job;
    const char *call;
    socket_endpoint endpoint;
    socket_address *addresses; /* from malloc: distinct, in the resolver's order, at least one */
    size_t address_count;
} resolver_job;

/* The `run` and `destroy` of a job kind that resolves. */
cay_status resolver_job_run(io_job *);
void resolver_job_destroy(io_job *);

/* Returns nullptr, with the detail set, if memory is short. */
resolver_job *resolver_job_new(const io_job_kind *kind, const char *call, const socket_endpoint *);

#endif
