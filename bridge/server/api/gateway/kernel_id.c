#include "server/api/gateway/kernel_id.h"

#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>

/* A snapshot's id is NAME:TAG, and a template's name has no colon. */
static bool is_copy(const sandbox *s)
{
    return sandbox_get_settings(s)->is_fork || strchr(sandbox_origin(s), ':');
}

char *kernel_id(const sandbox *s, const char *context_id, char text[ID_UUID_SIZE])
{
    uuid_t context, kernel;
    if (is_copy(s) && uuid_parse(context_id, context) == 0) {
        uuid_generate_sha1(kernel, context, sandbox_id(s), strlen(sandbox_id(s)));
        uuid_unparse_lower(kernel, text);
    } else {
        snprintf(text, ID_UUID_SIZE, "%s", context_id);
    }
    return text;
}
