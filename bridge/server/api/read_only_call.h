/* Requests that only read what a supervisor knows. A paused or hibernated sandbox answers them and
 * sleeps on, so that a person who looks does not keep it alive. Their rows set takes_sleeper. */
#pragma once

#include "server/api/relay.h"

/* As relay_start. */
void read_only_call(api_request *request, const relay_style *style, json_t *call);

/* The same for another kind of relay. `start` takes the call and the connection. */
typedef void (*read_only_start)(api_request *request, const void *style, json_t *call,
                                peer *connection);
void read_only_call_by(api_request *request, read_only_start start, const void *style,
                       json_t *call);

/* An on_end hook for a result whose only member is a list: it replies with that list. */
void read_only_call_reply_list(relay *r, frame *result);
