/* Exports what ran in a context as an .ipynb file, in bounded memory. */
#pragma once

#include "ipc/peer.h"
#include "supervisor/log/output_log.h"

typedef struct {
    const char *context_id;
    const char *language;
    const char *display_name;
} notebook_subject;

/* Takes the peer, and frees itself at the end or when the peer closes. */
void notebook_send(uv_loop_t *loop, output_log *log, peer *p, const notebook_subject *subject);
