/* What other routes share with /files. */
#pragma once

#include "server/api/api.h"

/* The handler of GET /files, for a sandbox that is awake. */
void files_download(api_request *request);
