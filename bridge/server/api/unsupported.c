#include "server/api/unsupported.h"

#define BUILDS "see docs/reference/template-api.md for the routes that build and manage templates"

static const struct {
    const char *pattern;
    const char *advice;
} parts[] = {
    {"/default-templates", BUILDS},
    {"/templates/{rest...}", BUILDS},
    {"/v2/templates/{rest...}", BUILDS},
    {"/sandboxes/{id}/resume", "use POST /sandboxes/{id}/connect"},
    {"/sandboxes/{id}/refreshes", "use POST /sandboxes/{id}/timeout"},
    {"/unstable/{rest...}", "E2B's unstable routes are left out"},
};

const char *unsupported_advice(http_request *http)
{
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        if (http_match(http, parts[i].pattern))
            return parts[i].advice;
    }
    return NULL;
}
