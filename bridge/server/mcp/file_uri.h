/* How MCP names a sandbox's file as a resource: cellbridge://SANDBOX/PATH. */
#pragma once

#include "base/json.h"
#include "server/sandboxes/sandbox.h"

#define FILE_URI_SCHEME "cellbridge://"

/* {uri, name, mimeType}, for an absolute path. */
json_t *file_uri_describe(const sandbox *s, const char *path);

/* {sandbox, path}, or NULL if it is no such URI. */
json_t *file_uri_parse(const char *uri);

/* Appends text for a URL: slashes stay, and what else is not plain is percent-encoded. */
void file_uri_escape(const char *text, buffer *out);
