/* Follows what a VNC viewer sends (RFB 3.8 with no password: RFC 6143), so that its keys, pointer
 * and clipboard can be left out. Whatever it does not know ends the connection, since the server
 * might find an event in it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { RFB_MAX_CLIPBOARD_LEN = MIB };

/* All zeros is a new one. */
typedef struct {
    size_t greeted_len;
    buffer partial;
} rfb_filter;

void rfb_filter_release(rfb_filter *f);

/* Appends to out the messages that these bytes complete, and input only if takes_input. */
MUST_CHECK bool rfb_filter_feed(rfb_filter *f, span bytes, bool takes_input, buffer *out,
                                error *err);
