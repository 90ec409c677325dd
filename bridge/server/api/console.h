/* What the console needs of the server's start. */
#pragma once

#include "base/span.h"

/* The archive of the console's libraries, for good, or nothing if it has not been built. To be
 * called while the server can still see where it is installed. */
span console_map_libraries(void);
