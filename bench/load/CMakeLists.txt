target_sources(bench_parts PRIVATE distribution.c isolate.c json.c main.c options.c recorder.c
                                   table.c)
