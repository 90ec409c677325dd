#include "cli/bridge_address.h"

#include "base/alloc.h"
#include "base/file.h"

#include <curl/curl.h>

enum { MAX_SETTING_BYTES = 4096 };

static char *read_setting(const char *state_dir, const char *name, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", state_dir, name);
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, MAX_SETTING_BYTES, &text, err))
        return NULL;
    const char *line = buffer_string(&text);
    return xstrndup(line, strcspn(line, "\r\n"));
}

static bool check_url(const char *url, bool *is_local, error *err)
{
    CURLU *parts = curl_url();
    char *host = NULL;
    bool valid = (strncmp(url, "http://", 7) == 0 || strncmp(url, "https://", 8) == 0) &&
                 curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    *is_local = valid && (strcmp(host, "127.0.0.1") == 0 || strcmp(host, "[::1]") == 0 ||
                          strcasecmp(host, "localhost") == 0);
    curl_free(host);
    curl_url_cleanup(parts);
    return valid ||
           error_set(err, ERR_INVALID, "'%s' is not an address like http://127.0.0.1:49980", url);
}

static bool find_url(const char *url, const char *state_dir, bridge_address *out, error *err)
{
    out->url = url ? xstrdup(url) : read_setting(state_dir, "url", err);
    if (!out->url && err->code == ERR_NOT_FOUND)
        return error_set(err, ERR_UNAVAILABLE,
                         "no bridge is running on %s; start one with `cellbridge serve`",
                         state_dir);
    for (size_t len = out->url ? strlen(out->url) : 0; len > 0 && out->url[len - 1] == '/'; len--)
        out->url[len - 1] = '\0';
    return out->url != NULL;
}

bool bridge_address_find(const char *url, const char *key, const char *state_dir,
                         bridge_address *out, error *err)
{
    bool is_local;
    if (!find_url(url, state_dir, out, err) || !check_url(out->url, &is_local, err))
        return false;
    if (key && key[strcspn(key, "\r\n")])
        return error_set(err, ERR_INVALID, "CELLBRIDGE_API_KEY holds a line break");
    if (key)
        out->key = xstrdup(key);
    else if (!url || is_local)
        out->key = read_setting(state_dir, "api-key", NULL);
    return out->key || error_set(err, ERR_UNAUTHENTICATED,
                                 "no API key for %s; set CELLBRIDGE_API_KEY", out->url);
}

void bridge_address_release(bridge_address *address)
{
    free(TAKE(address->url));
    free(TAKE(address->key));
}
