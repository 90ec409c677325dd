/* An `error` event in words, with advice if a module is missing. */
#pragma once

#include "base/buffer.h"

/* What the sandbox's network lets an installer do. */
typedef enum {
    INSTALLS_UNKNOWN,
    INSTALLS_POSSIBLE,
    INSTALLS_RESTRICTED, /* to the hosts that it is allowed */
    INSTALLS_OFFLINE,
} install_outlook;

/* Appends the traceback, and then the name and value if the traceback does not give them. */
void error_text(span event, buffer *out);

/* Appends a line if the error is about a missing module. */
void error_text_advice(span event, install_outlook outlook, buffer *out);
