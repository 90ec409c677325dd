/* A signature opens what it was made for, and nothing else. The input's lines are the parts of a
 * URL, each of which may instead be the one that was signed. */
#include "base/alloc.h"
#include "server/api/signed_url.h"

#include <assert.h>
#include <string.h>

#define TOKEN "0123456789abcdef"
/* The path holds what could pass for an operation and a user. */
#define PATH "/a:write:b"
#define USER "user"
#define EXPIRY "1900000000"
/* printf /a:write:b:read:user:0123456789abcdef:1900000000 | openssl sha256 -binary | base64 */
#define SIGNATURE "v1_Q1JktvyV6yGVeBR347Ve+sCY4/sz13oLE4w+D+WvSUs"

static const char *next_part(char **lines, const char *as_signed)
{
    const char *line = strsep(lines, "\n");
    return line && *line != '=' ? line : as_signed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    char *lines = text;
    signed_url_grant grant = {.path = next_part(&lines, PATH)};
    grant.writes = strcmp(next_part(&lines, "read"), "read") != 0;
    grant.user = next_part(&lines, USER);
    grant.expiry = next_part(&lines, EXPIRY);
    const char *signature = next_part(&lines, SIGNATURE);
    const char *token = next_part(&lines, NULL) ? "fedcba9876543210" : TOKEN;
    bool is_as_signed = strcmp(grant.path, PATH) == 0 && !grant.writes &&
                        strcmp(grant.user, USER) == 0 && strcmp(grant.expiry, EXPIRY) == 0 &&
                        strcmp(signature, SIGNATURE) == 0 && strcmp(token, TOKEN) == 0;
    if (!*grant.expiry)
        grant.expiry = NULL;

    signed_url url;
    bool opens = signed_url_parse(&url, &grant, signature) && signed_url_is_by(&url, token);
    assert(opens == is_as_signed);
    return 0;
}
