/* The MCP requests that need no sandbox: all but tools/call. */
#pragma once

#include "protocol/mcp_message.h"

/* Returns the response, which for an unknown method is an error. is_pinned is as for
 * tools_describe. */
json_t *mcp_answer(const mcp_message *request, bool is_pinned, const json_t *mounts);
