/* MCP's JSON-RPC messages, in the stateless revision and in those that open with `initialize`. */
#pragma once

#include "base/json.h"

#define TOOL_EXEC_CELL "exec_cell"

#define MCP_STATELESS_VERSION "2026-07-28"
/* From our relay, whose connection closes only when its client has cancelled or gone. */
#define MCP_CLOSE_CANCELS_HEADER "Cellbridge-Close-Cancels"
#define MCP_MAX_MESSAGE_BYTES (8 * MIB)

enum { MCP_MAX_BATCH = 64 };

typedef enum {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_METHOD_NOT_FOUND = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_RESOURCE_NOT_FOUND = -32002, /* before the stateless revision */
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
} mcp_error_code;

/* Every field borrows from root. */
typedef struct {
    json_t *root;
    json_t *id;         /* NULL for a notification */
    const char *method; /* NULL for a response */
    json_t *params;
    json_t *meta;
    const char *version; /* what a stateless request says that it speaks; else NULL */
} mcp_message;

#define AUTO_MCP_MESSAGE AUTO(mcp_message_release)

/* Returns NULL, or the error response for text that is not a message. A batch has only a root. */
json_t *mcp_message_parse(span text, mcp_message *out);
/* The same for one value of a batch. */
json_t *mcp_message_read(json_t *value, mcp_message *out);
void mcp_message_release(mcp_message *message);

/* Returns NULL, or the error response for a request that names a version which we do not speak. */
json_t *mcp_message_check_version(const mcp_message *request, const char *version);

/* The revision to answer an `initialize` with. */
const char *mcp_handshake_version(const char *wanted);
json_t *mcp_supported_versions(void);
json_t *mcp_server_info(void);

bool mcp_message_is_batch(const mcp_message *message);
/* Whether it is owed a response. For a batch: whether any message in it is. */
bool mcp_message_is_request(const mcp_message *message);

/* The tool that a tools/call names; NULL for any other message. */
const char *mcp_message_tool_name(const mcp_message *message);

/* What the header Mcp-Name repeats: a tool's name or a resource's URI; NULL for other messages. */
const char *mcp_message_name(const mcp_message *message);

/* A header's value for any text, as a new string, and whether a value stands for that text. */
char *mcp_header_encode(const char *text);
bool mcp_header_matches(const char *header, const char *text);

/* The request that a notifications/cancelled names; NULL for any other message. */
const json_t *mcp_message_cancels(const mcp_message *message);

/* Tells a stateless client how long it may keep the result. */
void mcp_allow_caching(const mcp_message *request, json_t *result, int ttl_ms);

/* New responses. mcp_success consumes result. */
json_t *mcp_success(const mcp_message *request, json_t *result);
json_t *mcp_failure(const mcp_message *request, mcp_error_code code, const char *format, ...)
    PRINTF_LIKE(3);
