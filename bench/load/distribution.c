/* A log-linear histogram of times. Buckets are one nanosecond wide up to twice
 * BUCKETS_PER_DOUBLING, and then double in width after each BUCKETS_PER_DOUBLING of them. */
#include "load.h"

#include <math.h>

static size_t get_bucket_index(uint64_t time) {
    size_t doublings = 0;
    for (; time >= 2 * BUCKETS_PER_DOUBLING; time /= 2) doublings++;
    size_t bucket = doublings * BUCKETS_PER_DOUBLING + time;
    return bucket < DISTRIBUTION_BUCKETS ? bucket : DISTRIBUTION_BUCKETS - 1;
}

uint64_t distribution_bucket_start(size_t bucket) {
    if (bucket < BUCKETS_PER_DOUBLING) return bucket;
    return (uint64_t)(BUCKETS_PER_DOUBLING + bucket % BUCKETS_PER_DOUBLING)
           << (bucket / BUCKETS_PER_DOUBLING - 1);
}

void distribution_add(distribution *d, uint64_t nanoseconds) {
    d->count++;
    d->total += nanoseconds;
    if (nanoseconds > d->longest) d->longest = nanoseconds;
    d->buckets[get_bucket_index(nanoseconds)]++;
}

void distribution_merge(distribution *into, const distribution *from) {
    into->count += from->count;
    into->total += from->total;
    if (from->longest > into->longest) into->longest = from->longest;
    for (size_t i = 0; i < DISTRIBUTION_BUCKETS; i++) into->buckets[i] += from->buckets[i];
}

uint64_t distribution_percentile(const distribution *d, double quantile) {
    uint64_t rank = (uint64_t)ceil(quantile * (double)d->count), seen = 0;
    for (size_t i = 0; i < DISTRIBUTION_BUCKETS - 1; i++) {
        seen += d->buckets[i];
        uint64_t end = distribution_bucket_start(i + 1) - 1;
        if (seen >= rank && end < d->longest) return end;
        if (seen >= rank) break;
    }
    return d->longest;
}
