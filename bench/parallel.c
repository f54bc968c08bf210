/* Times one sum as a plain loop, with cay_parallel_map and with OpenMP, for items of several costs.
 * Each figure is the best of several runs; OpenMP's is the best of its three schedules. */
#include "bench.h"

#include <omp.h>
#include <stdio.h>
#include <unistd.h>

enum { RUN_COUNT = 3, STEPS_PER_RUN = 40000000, OPENMP_SPIN_US = 20000 };

typedef struct item_costs {
    int step_count;
    bool is_uneven; /* the cost then grows with the index, from 0 to twice `step_count` */
    int64_t item_count;
} item_costs;

static item_costs costs;

static __attribute__((noinline)) int64_t compute_item(int64_t index) {
    int64_t step_count =
        costs.is_uneven ? 2 * index * costs.step_count / costs.item_count : costs.step_count;
    uint32_t rng = WORKLOAD_SEED + (uint32_t)index;
    while (step_count--) xorshift(&rng);
    return rng % 1000;
}

static int64_t sum_serially(void) {
    int64_t sum = 0;
    for (int64_t i = 0; i < costs.item_count; i++) sum += compute_item(i);
    return sum;
}

static int64_t sum_with_openmp(void) {
    int64_t sum = 0;
#pragma omp parallel for schedule(runtime) reduction(+ : sum)
    for (int64_t i = 0; i < costs.item_count; i++) sum += compute_item(i);
    return sum;
}

static void *map_item(void *, size_t index, void *) {
    return cay_from_int(compute_item((int64_t)index));
}

static void *add_integers(void *left, void *right, void *) {
    return cay_from_int(cay_to_int(left) + cay_to_int(right));
}

static int64_t sum_with_cay(void) {
    void *sum;
    MUST(cay_parallel_map_wait(map_item, cay_from_int(costs.item_count),
                               &(cay_parallel_options){.reduce = add_integers}, CAY_FOREVER, &sum));
    return cay_to_int(sum);
}

/* Lowers `*best_ms` to the time of one run. */
static void time_sum(int64_t (*sum)(void), int64_t expected, double *best_ms) {
    int64_t start = now_ns(), actual = sum();
    double elapsed_ms = (double)(now_ns() - start) / 1e6;
    if (actual != expected)
        die("the sum is %lld, not %lld", (long long)actual, (long long)expected);
    if (!*best_ms || elapsed_ms < *best_ms) *best_ms = elapsed_ms;
}

static void measure_costs(int step_count, bool is_uneven) {
    static const omp_sched_t schedules[] = {omp_sched_static, omp_sched_dynamic, omp_sched_guided};
    costs = (item_costs){step_count, is_uneven, STEPS_PER_RUN / step_count};
    int64_t expected = sum_serially();
    double loop_ms = 0, cay_ms = 0, openmp_ms = 0;
    for (int run = 0; run < RUN_COUNT; run++) {
        time_sum(sum_serially, expected, &loop_ms);
        time_sum(sum_with_cay, expected, &cay_ms);
        for (size_t i = 0; i < sizeof schedules / sizeof *schedules; i++) {
            omp_set_schedule(schedules[i], 0);
            time_sum(sum_with_openmp, expected, &openmp_ms);
        }
        usleep(OPENMP_SPIN_US);
    }
    printf("| %.2f | %s | %.1f | %.1f | %.1f | %.2f | %.2f |\n",
           loop_ms * 1000 / (double)costs.item_count, is_uneven ? "uneven" : "even", loop_ms,
           cay_ms, openmp_ms, loop_ms / cay_ms, cay_ms / openmp_ms);
}

static void measure_all(void *) {
    puts("| us an item | items | loop ms | Cay ms | OpenMP ms | speed-up | Cay / OpenMP |\n"
         "| --- | --- | --- | --- | --- | --- | --- |");
    measure_costs(50, false);
    measure_costs(500, false);
    measure_costs(500, true);
    measure_costs(50000, true);
}

int main(void) { return cay_run(measure_all, NULL, NULL) != CAY_OK; }
