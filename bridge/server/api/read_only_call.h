/* Requests that only read what a supervisor knows. A paused sandbox answers them and stays paused,
 * so that a person who looks does not keep it alive. Their rows set takes_sleeper. */
#pragma once

#include "server/api/relay.h"

/* As relay_start. It uses request->state. */
void read_only_call(api_request *request, const relay_style *style, json_t *call);

/* An on_end hook for a result whose only member is a list: it replies with that list. */
void read_only_call_reply_list(relay *r, frame *result);
