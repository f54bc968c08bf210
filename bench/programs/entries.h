/* The programs, for a table of workloads. */
#ifndef BENCH_ENTRIES_H
#define BENCH_ENTRIES_H

void splay(int n);
void interpreter(int n);
void rewire(int n);

#endif
