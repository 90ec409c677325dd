#include "server/mcp/methods.h"

#include "protocol/mount_list.h"
#include "server/mcp/file_uri.h"
#include "server/mcp/tools.h"

#define INSTRUCTIONS                                                                               \
    "Runs code in a private Linux sandbox with pandas, matplotlib and the like. Call exec_cell "   \
    "with code; there is nothing to set up. Variables and files last from call to call. To hand "  \
    "the user a file, call share_file. "

enum { CACHE_TTL_MS = 60 * 60 * 1000 };

typedef struct {
    const json_t *params;
    const workspace *where;
    scope *scope;
} question;

static json_t *instructions(const workspace *where)
{
    const json_t *mounts = where->mounts;
    AUTO_BUFFER buffer text = {0};
    buffer_add_text(&text, INSTRUCTIONS);
    if (workspace_get_kind(where) == WORKSPACE_BY_HANDLE)
        buffer_add_text(
            &text, "Your first call returns a handle: pass it as `sandbox` on every later call. ");
    if (json_array_size(mounts) == 0)
        buffer_add_text(&text,
                        "The sandbox cannot see the user's files: put data there with write_file.");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        buffer_printf(&text, "%s is the user's own folder %s: %s. ", json_get_string(mount, "path"),
                      json_get_string(mount, "hostPath"),
                      mount_is_read_only(mount) ? "it is read-only" : "changes there are real");
    }
    return json_from_text(buffer_span(&text));
}

static json_t *initialize(const question *asked)
{
    const char *version = mcp_handshake_version(json_get_string(asked->params, "protocolVersion"));
    return json_pack("{s:s, s:{s:{}, s:{}}, s:o, s:o}", "protocolVersion", version, "capabilities",
                     "tools", "resources", "serverInfo", mcp_server_info(), "instructions",
                     instructions(asked->where));
}

static json_t *discover(const question *asked)
{
    return json_pack("{s:o, s:{s:{}, s:{}}, s:o}", "supportedVersions", mcp_supported_versions(),
                     "capabilities", "tools", "resources", "instructions",
                     instructions(asked->where));
}

static json_t *ping(const question *asked)
{
    (void)asked;
    return json_object();
}

static json_t *list_tools(const question *asked)
{
    bool has_desktop = workspace_has_desktop(asked->scope, asked->where);
    return json_pack("{s:o}", "tools",
                     tools_describe(workspace_get_kind(asked->where), has_desktop));
}

static json_t *list_resource_templates(const question *asked)
{
    (void)asked;
    return json_pack("{s:[{s:s, s:s, s:s}]}", "resourceTemplates", "uriTemplate",
                     FILE_URI_SCHEME "{sandbox}{+path}", "name", "file", "description",
                     "A file, by its sandbox's id and its absolute path.");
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
    {"resources/templates/list", list_resource_templates, .after_handshake = true,
     .stateless = true},
};

json_t *mcp_answer(const mcp_message *request, scope *sc, const workspace *where)
{
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        bool is_served = request->version ? methods[i].stateless : methods[i].after_handshake;
        if (!is_served || strcmp(methods[i].name, request->method) != 0)
            continue;
        json_t *result = methods[i].answer(&(question){request->params, where, sc});
        mcp_allow_caching(request, result, CACHE_TTL_MS);
        return mcp_success(request, result);
    }
    return mcp_failure(request, MCP_METHOD_NOT_FOUND, "there is no method %s", request->method);
}
