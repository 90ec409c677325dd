/* The parts of E2B's API that cellbridge does not have. */
#pragma once

#include "server/http/http.h"

/* What to do instead, if the request is for one of them; else NULL. */
const char *unsupported_advice(http_request *http);
