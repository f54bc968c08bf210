/* The table of port names, as the runtime uses it. Any thread. */
#ifndef RUNTIME_REGISTRY_H
#define RUNTIME_REGISTRY_H

#include <cay/port.h>

/* The port that `name` was last bound to, which may be sealed or closed, or the zero port. */
cay_port registry_find(const char *name);

/* Binds the name. If `expected` is not nullptr, and the name is bound to another port that still
 * exists, it returns CAY_EXISTS and sets no error. `name_hash` may be nullptr, and receives a value
 * other than 0 for registry_remove_port. */
[[nodiscard]] cay_status registry_bind(const char *name, cay_port named, const cay_port *expected,
                                       uint32_t *name_hash);

/* Frees the binding of a port that has closed, if the name has not been bound again. */
void registry_remove_port(uint32_t name_hash, cay_port named);

/* Frees the bindings of all ports that have closed. */
void registry_sweep(void);

/* Hold the table's locks across a fork. They come before any port's. */
void registry_lock_all(void);
void registry_unlock_all(void);

#endif
