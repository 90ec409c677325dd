/* Takes each request to its row, and enforces what the row declares. */
#pragma once

#include "server/api/api.h"

/* The http_handler; data is the api. */
void dispatch_request(http_request *http, void *data);

/* Every row's "METHOD pattern", as a new array. */
json_t *dispatch_list_routes(void);
