/* The end of a forked child whose forking isolate has no cay_run to return to. */
#ifndef RUNTIME_FORK_H
#define RUNTIME_FORK_H

#include "runtime/member.h"

/* In such a child: the spawned isolate or offload worker that forked. Otherwise null. */
extern isolate_member *fork_root_member;

/* For that member, once it is closed. Publishes its exit, waits for its descendants as cay_run
 * would, and exits the process with status 0, or 1 if it failed. */
[[noreturn]] void fork_exit_child(void);

#endif
