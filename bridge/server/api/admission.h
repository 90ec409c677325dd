/* Keeps one team's requests from crowding out another's. The operator's key is never held back. */
#pragma once

#include "server/api/api.h"

/* For an authorised request. ERR_BUSY if its team is past its rate, or has too many open. */
MUST_CHECK bool admission_enter(api_request *request, error *err);

/* Calls go with the request, once it is its turn among its team's. */
void admission_await_turn(api_request *request, void (*go)(void *request));

/* For every request, as it is released. */
void admission_leave(api_request *request);

/* Counts the request, until it leaves, among its team's few that read a hibernated sandbox. */
MUST_CHECK bool admission_add_history_reader(api_request *request, error *err);

/* For a credential that takes a search of all sandboxes to check, which anybody can ask for. Calls
 * go with the request in its turn among those, or refuses it if too many wait. go must begin with
 * admission_begin_search, and report a search that opened nothing, so that those take no more than
 * a fifth of the server's time. */
void admission_await_search(api_request *request, void (*go)(void *request));
int64_t admission_begin_search(api_request *request);
void admission_note_vain_search(const api *a, int64_t began_ns);
