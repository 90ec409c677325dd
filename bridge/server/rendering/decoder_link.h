/* A connection to a decoder (protocol/decoder.h). It runs in the sandbox that made the results. If
 * that one cannot do it, as when it sleeps or is gone, an offline sandbox is made for the purpose,
 * and killed with the link. No callback fires from inside a call made here. */
#pragma once

#include "ipc/peer.h"
#include "server/sandboxes/scope.h"

typedef struct {
    scope *scope;
    sandbox *sandbox; /* or NULL */
    /* Without a sandbox: the isolation that it had, if the caller knows. */
    bool names_isolation;
    isolation_kind isolation;
} decoder_place;

typedef struct {
    /* It has opened, or has taken all that was sent. */
    void (*on_writable)(void *owner);
    /* Of an answer; never FRAME_ERROR. */
    void (*on_frame)(void *owner, const frame *f);
    /* The link must be freed. */
    void (*on_failure)(void *owner, const error *why);
} decoder_handlers;

typedef struct decoder_link decoder_link;

decoder_link *decoder_link_new(uv_loop_t *loop, decoder_place place, bool needs_svg,
                               const decoder_handlers *handlers, void *owner);
void decoder_link_free(decoder_link *link);

/* Whether it is open, and little is waiting to be sent. */
bool decoder_link_is_writable(const decoder_link *link);

/* False if another link would do better at SVG. */
bool decoder_link_suits_svg(const decoder_link *link);

/* A piece of a result's event, and its end. */
void decoder_link_send(decoder_link *link, span bytes);
void decoder_link_ask(decoder_link *link, size_t image_room);
