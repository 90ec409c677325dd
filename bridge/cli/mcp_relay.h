/* Passes MCP requests to a bridge's /mcp, each on a thread of its own, and writes what comes back
 * to standard output, one message a line. */
#pragma once

#include "cli/client.h"
#include "protocol/mcp_message.h"

typedef struct mcp_relay mcp_relay;

/* Borrows the client. scope_name is NULL for a session of this relay's own. */
mcp_relay *mcp_relay_new(client *bridge, const char *scope_name, const char *template_name,
                         const char *isolation, const json_t *mounts);

/* Returns at once. Requests run side by side, but cells for one kernel run in the order given. */
void mcp_relay_send(mcp_relay *relay, const mcp_message *request);

/* Drops that request's connection, which interrupts its work. It then gets no response. */
void mcp_relay_cancel(mcp_relay *relay, const json_t *id);

/* Writes a message of our own, and consumes it. */
void mcp_relay_print(json_t *message);

/* Waits for the requests under way, which a pending interrupt cancels, and ends the session. */
void mcp_relay_free(mcp_relay *relay);
