/* The public calls that the gateway executes. Each is a cay_call to its control port, so it can be
 * killed or cancelled like any other wait. */
#ifndef NATS_COMMANDS_H
#define NATS_COMMANDS_H

#include <cay/nats.h>

/* For the gateway. */
void command_execute(cay_nats *nats, const cay_request *request);

#endif
