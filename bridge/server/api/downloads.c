#include "server/api/downloads.h"

#include "base/alloc.h"
#include "server/api/files.h"
#include "server/api/signed_url.h"
#include "server/mcp/file_uri.h"
#include "server/sandboxes/lifecycle.h"

#include <inttypes.h>

void downloads_add_link(const api_request *request, const sandbox *s, const char *path,
                        int64_t expiry_s, buffer *out)
{
    AUTO_FREE char *base_url = api_base_url(request);
    buffer_add_text(out, base_url);
    AUTO_FREE char *expiry = xasprintf("%" PRId64, expiry_s);
    AUTO_JSON json_t *token = api_token(request, sandbox_access_token(s));
    AUTO_FREE char *signature = signed_url_sign(
        &(signed_url_grant){path, .user = "", .expiry = expiry}, json_string_value(token));
    /* A browser names the file for the last part of the URL's path. */
    buffer_add_text(out, "/downloads/");
    file_uri_escape(basename(path), out);
    buffer_add_text(out, "?path=");
    file_uri_escape(path, out);
    buffer_add_text(out, "&signature=");
    file_uri_escape(signature, out);
    buffer_printf(out, "&signature_expiration=%s", expiry);
}

static void on_awake(void *request, json_t *result, const error *err)
{
    (void)result;
    if (err)
        api_fail(request, err);
    else
        files_download(request);
}

/* The link may be opened long after the sandbox was parked. */
static void download(api_request *request)
{
    sandbox *s = request->sandbox;
    if (sandbox_is_asleep(s) && !sandbox_is_held(s))
        lifecycle_resume(s, (lifecycle_resumption){.timeout_s = LIFECYCLE_SAME_TIMEOUT}, on_awake,
                         request);
    else
        lifecycle_ensure_running(s, on_awake, request);
}

static const api_route routes[] = {
    {"GET", "/downloads/{name}", download, .access = ACCESS_SANDBOX_SIGNED, .takes_sleeper = true},
};

API_SURFACE(routes);
