#include "server/mcp/methods.h"

#include "server/mcp/tools.h"

#define INSTRUCTIONS                                                                               \
    "Runs code in a private Linux sandbox with pandas, matplotlib and the like. Call exec_cell "   \
    "with code; there is nothing to set up. Variables and files last from call to call. The "      \
    "sandbox cannot see the user's files: put data there with write_file."

enum { CACHE_TTL_MS = 60 * 60 * 1000 };

typedef struct {
    const json_t *params;
    bool is_pinned;
} question;

static json_t *initialize(const question *asked)
{
    const char *version = mcp_handshake_version(json_get_string(asked->params, "protocolVersion"));
    return json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion", version, "capabilities",
                     "tools", "serverInfo", mcp_server_info(), "instructions", INSTRUCTIONS);
}

static json_t *discover(const question *asked)
{
    (void)asked;
    return json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions", mcp_supported_versions(),
                     "capabilities", "tools", "instructions", INSTRUCTIONS);
}

static json_t *ping(const question *asked)
{
    (void)asked;
    return json_object();
}

static json_t *list_tools(const question *asked)
{
    (void)asked;
    return json_pack("{s:o}", "tools", tools_describe(asked->is_pinned));
}

static const struct {
    const char *name;
    json_t *(*answer)(const question *asked);
    bool after_handshake;
    bool stateless; /* all that we serve that way may be cached */
} methods[] = {
    {"initialize", initialize, .after_handshake = true},
    {"ping", ping, .after_handshake = true},
    {"server/discover", discover, .stateless = true},
    {"tools/list", list_tools, .after_handshake = true, .stateless = true},
};

json_t *mcp_answer(const mcp_message *request, bool is_pinned)
{
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        bool is_served = request->version ? methods[i].stateless : methods[i].after_handshake;
        if (!is_served || strcmp(methods[i].name, request->method) != 0)
            continue;
        json_t *result = methods[i].answer(&(question){request->params, is_pinned});
        if (request->version) {
            json_object_set_new(result, "ttlMs", json_integer(CACHE_TTL_MS));
            json_object_set_new(result, "cacheScope", json_string("private"));
        }
        return mcp_success(request, result);
    }
    return mcp_failure(request, MCP_METHOD_NOT_FOUND, "there is no method %s", request->method);
}
