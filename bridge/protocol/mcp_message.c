#include "protocol/mcp_message.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/json_scan.h"

#include <stdarg.h>

#define META_PREFIX "io.modelcontextprotocol/"
#define BASE64_OPENING "=?base64?"

static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

/* A lone surrogate spoils a whole message, but its sender still waits for a response by id. */
static json_t *refuse_unreadable(span text, const char *problem)
{
    span id_text = json_scan_member(text, "id").text;
    AUTO_JSON json_t *id = json_parse(id_text, NULL);
    return mcp_failure(&(mcp_message){.id = id}, MCP_PARSE_ERROR, "the message cannot be read: %s",
                       problem);
}

json_t *mcp_message_parse(span text, mcp_message *out)
{
    error problem;
    AUTO_JSON json_t *root = json_parse(text, &problem);
    if (root && !json_is_array(root))
        return mcp_message_read(root, out);
    *out = (mcp_message){.root = TAKE(root)};
    if (!out->root)
        return refuse_unreadable(text, problem.message);
    size_t count = json_array_size(out->root);
    if (count == 0 || count > MCP_MAX_BATCH)
        return mcp_failure(out, MCP_INVALID_REQUEST, "a batch holds 1 to %d messages",
                           MCP_MAX_BATCH);
    return NULL;
}

json_t *mcp_message_read(json_t *value, mcp_message *out)
{
    *out = (mcp_message){.root = json_incref(value)};
    json_t *id = json_object_get(out->root, "id");
    out->id = json_is_string(id) || json_is_number(id) ? id : NULL;
    out->method = json_get_string(out->root, "method");
    out->params = json_object_get(out->root, "params");
    out->meta = json_object_get(out->params, "_meta");
    out->version = json_get_string(out->meta, META_PREFIX "protocolVersion");

    const char *jsonrpc = json_get_string(out->root, "jsonrpc");
    bool is_response = json_object_get(out->root, "result") || json_object_get(out->root, "error");
    if (!jsonrpc || strcmp(jsonrpc, "2.0") != 0 ||
        (!is_response && (!out->method || id != out->id)))
        return mcp_failure(out, MCP_INVALID_REQUEST, "the message is not JSON-RPC 2.0");
    if (out->id && out->version &&
        !json_is_object(json_object_get(out->meta, META_PREFIX "clientCapabilities")))
        return mcp_failure(out, MCP_INVALID_PARAMS,
                           "_meta lacks " META_PREFIX "clientCapabilities");
    return NULL;
}

void mcp_message_release(mcp_message *message)
{
    json_decref(message->root);
    *message = (mcp_message){0};
}

const char *mcp_handshake_version(const char *wanted)
{
    for (size_t i = 0; wanted && i < ARRAY_LEN(handshake_versions); i++) {
        if (strcmp(wanted, handshake_versions[i]) == 0)
            return handshake_versions[i];
    }
    return handshake_versions[0];
}

json_t *mcp_supported_versions(void)
{
    json_t *versions = json_pack("[s]", MCP_STATELESS_VERSION);
    for (size_t i = 0; i < ARRAY_LEN(handshake_versions); i++)
        json_array_append_new(versions, json_string(handshake_versions[i]));
    return versions;
}

json_t *mcp_message_check_version(const mcp_message *request, const char *version)
{
    if (!request->version && strcmp(version, MCP_STATELESS_VERSION) == 0)
        return mcp_failure(request, MCP_INVALID_PARAMS,
                           "_meta lacks " META_PREFIX "protocolVersion");
    const char *spoken = request->version ? MCP_STATELESS_VERSION : mcp_handshake_version(version);
    if (strcmp(version, spoken) == 0)
        return NULL;
    json_t *response = mcp_failure(request, MCP_UNSUPPORTED_VERSION,
                                   "protocol version %s is not supported", version);
    json_object_set_new(json_object_get(response, "error"), "data",
                        json_pack("{s:o, s:o}", "supported", mcp_supported_versions(), "requested",
                                  json_from_text(span_of(version))));
    return response;
}

json_t *mcp_server_info(void)
{
    return json_pack("{s:s, s:s}", "name", "cellbridge", "version", CELLBRIDGE_VERSION);
}

bool mcp_message_is_batch(const mcp_message *message)
{
    return json_is_array(message->root);
}

bool mcp_message_is_request(const mcp_message *message)
{
    size_t index;
    json_t *value;
    json_array_foreach (message->root, index, value) {
        AUTO_MCP_MESSAGE mcp_message part = {0};
        AUTO_JSON json_t *refusal = mcp_message_read(value, &part);
        if (refusal || (part.id && part.method))
            return true;
    }
    return message->id && message->method;
}

const char *mcp_message_tool_name(const mcp_message *message)
{
    bool is_call = message->method && strcmp(message->method, "tools/call") == 0;
    return is_call ? json_get_string(message->params, "name") : NULL;
}

const char *mcp_message_name(const mcp_message *message)
{
    bool is_read = message->method && strcmp(message->method, "resources/read") == 0;
    return is_read ? json_get_string(message->params, "uri") : mcp_message_tool_name(message);
}

char *mcp_header_encode(const char *text)
{
    AUTO_BUFFER buffer encoded = {0};
    base64_encode(&encoded, span_of(text));
    return xasprintf(BASE64_OPENING "%s?=", buffer_string(&encoded));
}

bool mcp_header_matches(const char *header, const char *text)
{
    AUTO_FREE char *encoded =
        span_starts_with(span_of(header), BASE64_OPENING) ? mcp_header_encode(text) : NULL;
    return strcmp(header, encoded ?: text) == 0;
}

const json_t *mcp_message_cancels(const mcp_message *message)
{
    bool is_cancel = message->method && strcmp(message->method, "notifications/cancelled") == 0;
    return is_cancel ? json_object_get(message->params, "requestId") : NULL;
}

static json_t *response(const mcp_message *request, const char *kind, json_t *content)
{
    return json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id", request->id, kind, content);
}

void mcp_allow_caching(const mcp_message *request, json_t *result, int ttl_ms)
{
    if (request->version)
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", ttl_ms, "cacheScope", "private"));
}

json_t *mcp_success(const mcp_message *request, json_t *result)
{
    if (request->version) {
        json_object_set_new(result, "resultType", json_string("complete"));
        AUTO_JSON json_t *meta =
            json_pack("{s:{s:o}}", "_meta", META_PREFIX "serverInfo", mcp_server_info());
        json_object_update_recursive(result, meta);
    }
    return response(request, "result", result);
}

json_t *mcp_failure(const mcp_message *request, mcp_error_code code, const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return response(
        request, "error",
        json_pack("{s:i, s:o}", "code", code, "message", json_from_text(span_of(text))));
}
