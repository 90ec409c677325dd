/* Stands in an HTTP/1 connection to one site. Each message is parsed and written anew, so the two
 * ends cannot differ with it on where a request begins, or on which site that is for. */
#pragma once

#include "base/json.h"

typedef struct http_filter http_filter;

/* A new reference to the rule for the next request (network_policy.h), or NULL for none. */
typedef json_t *http_filter_find_rule(void *owner);

/* `origin` is put before each target, as a proxy wants it, or is "". Both texts are copied. */
http_filter *http_filter_new(const char *domain, const char *origin, http_filter_find_rule *find,
                             void *owner);
void http_filter_free(http_filter *f);

/* Each takes the next bytes of one direction, or none at its end, and appends what may go on.
 * After a failure the connection is of no more use. ERR_DENIED is for the sandbox's faults. */
MUST_CHECK bool http_filter_requests(http_filter *f, span bytes, buffer *out, error *err);
MUST_CHECK bool http_filter_responses(http_filter *f, span bytes, buffer *out, error *err);

/* Whether the sandbox has had part of a response, so that no other can be given. */
bool http_filter_is_in_response(const http_filter *f);
