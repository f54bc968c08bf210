/* Frees a connection, and provides its random numbers. */
#include "extensions/nats/state.h"

#include <errno.h>
#include <sys/random.h>
#include <unistd.h>

/* A send that raced with cay_nats_close may still hold a proxy, and through it the lock. The
 * orderings pair with each other. */
void connection_release(cay_nats *nats) {
    if (__atomic_sub_fetch(&nats->reference_count, 1, __ATOMIC_ACQ_REL)) return;
    client_free(&nats->client);
    vector_free(&nats->codec.allowed_types);
    pthread_mutex_destroy(&nats->lock);
    sem_destroy(&nats->started);
    free(nats);
}

/* Up to 256 bytes, getrandom never returns fewer than requested. */
cay_status fill_random(void *destination, size_t size) {
    if (TEMP_FAILURE_RETRY(getrandom(destination, size, 0)) == (ssize_t)size) return CAY_OK;
    return cay_proxy_error(CAY_IO_ERROR, "getrandom: %s", strerrordesc_np(errno));
}
