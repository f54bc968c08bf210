/* The file that CAY_TRACE names, and the thread that writes it while any isolate exists. */
#ifndef RUNTIME_DIAGNOSTICS_TRACE_WRITER_H
#define RUNTIME_DIAGNOSTICS_TRACE_WRITER_H

/* Before an isolate is made. The first call reads the environment. */
void trace_file_start(void);

/* After the last isolate and GC worker have gone. Returns with all their events in the file. */
void trace_file_stop(void);

/* A forked child does not trace, and leaves the parent's file alone. */
void trace_file_reset_after_fork(void);

#endif
