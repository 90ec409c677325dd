/* The MCP requests that need no sandbox: all but tools/call, and the listing and reading of
 * resources. */
#pragma once

#include "protocol/mcp_message.h"
#include "server/mcp/workspace.h"

/* Returns the response, which for an unknown method is an error. */
json_t *mcp_answer(const mcp_message *request, scope *sc, const workspace *where);
