/* The interface of the plugin, and the record type that it shares with its host. */
#ifndef PLUGIN_H
#define PLUGIN_H

#include <cay/cay.h>

CAY_RECORD(point, CAY_REF(cay_string, label), CAY_FIELD(int, x));

/* A new point one to the right, or NULL if the value is no point. */
void *plugin_move(void *value);

/* Runs an isolate that prints a line. */
int plugin_main(void);

#endif
