/* Links by which a person downloads one file of a sandbox, with no key, until they expire. */
#pragma once

#include "server/api/api.h"

/* Appends the link, at the address by which the request reached this server. */
void downloads_add_link(const api_request *request, const sandbox *s, const char *path,
                        int64_t expiry_s, buffer *out);
