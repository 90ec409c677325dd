/* GET and POST /files. The bytes are relayed as they are; init takes a form or gzip apart. */
#include "server/api/files.h"

#include "base/alloc.h"
#include "protocol/init.h"
#include "server/api/init_reply.h"

#include <ctype.h>
#include <strings.h>

#define METADATA_HEADER "X-Metadata-"

enum { GATHERED_LEN = 256 * KIB };

static json_t *new_call(const api_request *request, const char *op)
{
    const char *user = http_query(request->http, "username");
    return json_pack("{s:s,s:o}", "op", op, "user", json_from_text(span_of(user ? user : "")));
}

static void start(api_request *request, const relay_style *style, json_t *call)
{
    const char *path = http_query(request->http, "path");
    relay *r = relay_start(request, style, call);
    if (r)
        peer_send(relay_peer(r), FRAME_DATA, span_of(path ? path : ""));
}

static void begin_download(relay *r, frame *f)
{
    if (relay_has_begun(r))
        return;
    /* A signed link may be opened in a browser, where a sandbox's file must not become a page. */
    http_add_header(relay_request(r)->http, "Content-Disposition", "attachment");
    init_reply_begin_download(r, f);
}

void files_download(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT,
                                      .content_type = "application/octet-stream",
                                      .max_frame_len = INIT_MAX_REPLY_FRAME_LEN,
                                      .on_json = begin_download};
    if (http_query(request->http, "path"))
        start(request, &style, new_call(request, "download"));
    else
        api_refuse(request, ERR_INVALID, "give the file's path as ?path=");
}

static bool read_metadata(const http_request *http, json_t *metadata, error *err)
{
    for (const http_field *header = http_headers(http); header->name; header++) {
        if (strncasecmp(header->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        AUTO_FREE char *key = xstrdup(header->name + strlen(METADATA_HEADER));
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (!*key || json_object_set_new(metadata, key, json_string(header->value)) < 0)
            return error_set(err, ERR_INVALID, "%s needs a key, and a UTF-8 value", header->name);
    }
    return true;
}

static bool describe_body(const api_request *request, json_t *call, error *err)
{
    const http_request *http = request->http;
    const char *encoding = http_header(http, "Content-Encoding");
    bool is_gzip = encoding && strcasecmp(encoding, "gzip") == 0;
    if (encoding && !is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERR_INVALID, "Content-Encoding %s is not supported; gzip is",
                         encoding);
    json_object_set_new(call, "gzip", json_boolean(is_gzip));
    const char *type = http_header(http, "Content-Type");
    if (type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0)
        json_object_set_new(call, "form_type", json_from_text(span_of(type)));
    bool is_executable = false;
    if (!api_query_bool(request, "executable", &is_executable, err))
        return false;
    json_object_set_new(call, "executable", json_boolean(is_executable));
    bool overwrites = true;
    if (!api_query_bool(request, "overwrite", &overwrites, err))
        return false;
    json_object_set_new(call, "overwrite", json_boolean(overwrites));
    const char *mode = http_query(http, "mode");
    if (mode && (strlen(mode) != 3 || strspn(mode, "01234567") != 3))
        return error_set(err, ERR_INVALID, "mode must be three octal digits, such as 600");
    if (mode)
        json_object_set_new(call, "mode", json_integer(strtol(mode, NULL, 8)));
    json_object_set_new(call, "metadata", json_object());
    return read_metadata(http, json_object_get(call, "metadata"), err);
}

static void send_gathered(relay *r)
{
    buffer *gathered = relay_request(r)->state;
    peer_send(relay_peer(r), FRAME_DATA, buffer_span(gathered));
    buffer_clear(gathered);
}

/* The body comes in small pieces, and to wake init for each would cost more than to copy them.
 * Pieces of one size also keep its writes on page boundaries. */
static void on_body(relay *r, span bytes)
{
    buffer *gathered = relay_request(r)->state;
    while (gathered->len + bytes.len >= GATHERED_LEN) {
        size_t fits = GATHERED_LEN - gathered->len;
        buffer_add(gathered, span_head(bytes, fits));
        bytes = span_after(bytes, fits);
        peer_widen(relay_peer(r));
        send_gathered(r);
    }
    buffer_add(gathered, bytes);
}

static void on_body_end(relay *r)
{
    send_gathered(r);
    peer_send_json(relay_peer(r), FRAME_END, NULL);
}

static void upload(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT,
                                      .max_frame_len = INIT_MAX_REPLY_FRAME_LEN,
                                      .timeout_ms = INIT_CALL_TIMEOUT_MS,
                                      .sends_body = true,
                                      .on_body = on_body,
                                      .on_body_end = on_body_end,
                                      .on_end = init_reply_finish};
    api_keep_new_buffer(request);
    AUTO_JSON json_t *call = new_call(request, "upload");
    uint32_t disk_mb = sandbox_get_settings(request->sandbox)->limits.disk_mb;
    bool is_bounded = isolation_bounds_disk(scope_config(request->scope)->isolation,
                                            sandbox_dir(request->sandbox));
    json_object_update_new(
        call, json_pack("{sI sb}", "disk_mb", (json_int_t)disk_mb, "watched", !is_bounded));
    error err;
    if (describe_body(request, call, &err))
        start(request, &style, TAKE(call));
    else
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"GET", "/files", files_download, .access = ACCESS_SANDBOX_SIGNED},
    {"POST", "/files", upload, .access = ACCESS_SANDBOX_SIGNED, .body = BODY_STREAM},
};

API_SURFACE(routes);
