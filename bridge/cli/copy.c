#include "cli/copy.h"

#include "base/alloc.h"
#include "base/json.h"
#include "ipc/file_name.h"

#include <libgen.h>

char *copy_escape(const char *name)
{
    AUTO_BUFFER buffer text = {0};
    file_name_escape(&text, span_of(name));
    return buffer_take_string(&text);
}

char *copy_unescape(const char *text)
{
    AUTO_BUFFER buffer name = {0};
    file_name_unescape(&name, span_of(text ?: ""));
    return buffer_take_string(&name);
}

json_t *copy_call(const copier *c, const char *method, const char *remote, error *err)
{
    return copy_call_with(c, method, remote, json_object(), err);
}

json_t *copy_call_with(const copier *c, const char *method, const char *remote, json_t *fields,
                       error *err)
{
    AUTO_FREE char *path = copy_escape(remote);
    AUTO_JSON json_t *request = fields;
    json_object_set_new(request, "path", json_string(path));
    AUTO_FREE char *route = xasprintf("/filesystem.Filesystem/%s", method);
    return client_call(c->bridge, c->sandbox, "POST", route, request, err);
}

bool copy_list(const copier *c, const char *remote, buffer *listing, json_scan *entries, error *err)
{
    AUTO_FREE char *path = copy_escape(remote);
    AUTO_JSON json_t *request = json_pack("{s:s}", "path", path);
    if (!client_call_for_text(c->bridge, c->sandbox, "POST", "/filesystem.Filesystem/ListDir",
                              request, listing, err))
        return false;
    json_scan scan = json_scan_begin(buffer_span(listing));
    json_slice whole;
    if (!json_scan_value(&scan, &whole) || !json_scan_finish(&scan))
        return error_set(err, ERR_INVALID, "the sandbox's listing of %s is not JSON", remote);
    *entries = json_scan_begin(json_scan_member(whole.text, "entries").text);
    entries->failed = !json_scan_enter(entries, '[');
    return true;
}

bool copy_move(const copier *c, const char *remote, const char *new_remote, error *err)
{
    AUTO_FREE char *source = copy_escape(remote);
    AUTO_FREE char *destination = copy_escape(new_remote);
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s}", "source", source, "destination", destination);
    AUTO_JSON json_t *reply =
        client_call(c->bridge, c->sandbox, "POST", "/filesystem.Filesystem/Move", request, err);
    return reply != NULL;
}

char *copy_content_route(const char *remote)
{
    AUTO_FREE char *path = copy_escape(remote);
    AUTO_FREE char *escaped = client_escape(path);
    return xasprintf("/files?path=%s", escaped);
}

bool copy_entry_is_folder(const json_t *entry)
{
    const char *type = json_get_string(entry, "type");
    return type && strcmp(type, "FILE_TYPE_DIRECTORY") == 0;
}

bool copy_is_plain_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

char *copy_path_within(const char *folder, const char *source)
{
    AUTO_FREE char *scratch = xstrdup(source);
    const char *name = basename(scratch);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "/") == 0)
        return xstrdup(folder);
    return xasprintf("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}
