/* The gateway's kernelspecs: one for each language of the built templates. */
#pragma once

#include "server/api/api.h"

void kernelspecs_list(api_request *request);
void kernelspecs_get(api_request *request);

/* Python's is "python3", the name that notebooks are saved with; any other is its language. */
const char *kernelspecs_name(const char *language);

/* The reverse, which also takes the names of installed kernelspecs. NULL means the default. */
const char *kernelspecs_language(const char *name);
