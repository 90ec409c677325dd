#include "server/mcp/file_uri.h"

#include "base/alloc.h"
#include "server/http/target.h"

#include <ctype.h>
#include <strings.h>

#define OFFICE "application/vnd.openxmlformats-officedocument."

static const char *mime_type_of(const char *path)
{
    static const char *const types[][2] = {
        {".csv", "text/csv"},
        {".docx", OFFICE "wordprocessingml.document"},
        {".gif", "image/gif"},
        {".html", "text/html"},
        {".ipynb", "application/x-ipynb+json"},
        {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},
        {".json", "application/json"},
        {".md", "text/markdown"},
        {".pdf", "application/pdf"},
        {".png", "image/png"},
        {".pptx", OFFICE "presentationml.presentation"},
        {".py", "text/x-python"},
        {".svg", "image/svg+xml"},
        {".tsv", "text/tab-separated-values"},
        {".txt", "text/plain"},
        {".xlsx", OFFICE "spreadsheetml.sheet"},
        {".zip", "application/zip"},
    };
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (strcasecmp(strrchr(path, '.') ?: "", types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

void file_uri_escape(const char *text, buffer *out)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("/-._~", *text))
            buffer_append(out, text, 1);
        else
            buffer_printf(out, "%%%02X", (unsigned char)*text);
    }
}

json_t *file_uri_describe(const sandbox *s, const char *path)
{
    AUTO_BUFFER buffer uri = {0};
    buffer_printf(&uri, FILE_URI_SCHEME "%s%s", sandbox_id(s), *path == '/' ? "" : "/");
    file_uri_escape(path, &uri);
    return json_pack("{s:s, s:o, s:s}", "uri", buffer_string(&uri), "name",
                     json_from_text(span_of(basename(path))), "mimeType", mime_type_of(path));
}

json_t *file_uri_parse(const char *uri)
{
    if (!uri || !span_starts_with(span_of(uri), FILE_URI_SCHEME))
        return NULL;
    const char *id = uri + strlen(FILE_URI_SCHEME);
    size_t id_len = strspn(id, "0123456789abcdef");
    if (id_len != SANDBOX_ID_SIZE - 1 || id[id_len] != '/')
        return NULL;
    AUTO_FREE char *path = xstrdup(id + id_len);
    size_t path_len = target_unescape(path);
    return json_pack("{s:s#, s:s%}", "sandbox", id, (int)id_len, "path", path, path_len);
}
