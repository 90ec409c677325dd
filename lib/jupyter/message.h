/* A Jupyter message, apart from how it travels or is signed.
 *
 * The four JSON parts stay bytes. Only the few header fields that routing needs are decoded. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/json_scan.h"
#include "base/span.h"

#define JUPYTER_PROTOCOL_VERSION "5.4"

enum {
    MESSAGE_MAX_BYTES = 256 * 1024 * 1024, /* all frames together */
    MESSAGE_MAX_HEADER_BYTES = 64 * 1024,
    MESSAGE_MAX_ROUTES = 8,
    MESSAGE_MAX_BUFFERS = 4096,
    MESSAGE_ID_SIZE = 256, /* of msg_id and msg_type, with the NUL */
};

/* Borrowed frames. An empty parent, metadata or content is sent as {}. */
typedef struct {
    const span *routes; /* ROUTER identities, or the iopub topic */
    size_t route_count;
    span header;
    span parent;
    span metadata;
    span content;
    const span *buffers;
    size_t buffer_count;
    /* The sender keeps the content as it is until the peer has it, so it need not be copied. */
    bool content_stays;
} message_parts;

static inline span message_part_or_empty(span part)
{
    return part.len ? part : SPAN("{}");
}

/* The bytes of all frames. */
size_t message_parts_len(const message_parts *parts);

typedef struct message message;

/* Copies the parts. Fails when a limit is passed, when the header lacks msg_id or msg_type, or
 * when the header or parent is not a JSON object. Metadata and content are NOT validated. */
message *message_new(const message_parts *parts, error *err);

/* The same without the copy: the bytes must last until release(owner), which message_free calls.
 * On failure release is not called. */
message *message_wrap(const message_parts *parts, void (*release)(void *owner), void *owner,
                      error *err);

void message_free(message *msg);

static inline void message_release(message **msg)
{
    message_free(TAKE(*msg));
}

#define AUTO_MESSAGE AUTO(message_release)

const message_parts *message_get_parts(const message *msg);
const char *message_type(const message *msg);
const char *message_id(const message *msg);

/* "" when there is no parent. */
const char *message_parent_id(const message *msg);

/* The header's "sequence", which a bridged kernel puts on spooled messages (spool.h); else 0. */
uint64_t message_sequence(const message *msg);

bool message_is(const message *msg, const char *type);

/* comm_open, comm_msg or comm_close. */
bool message_is_comm(const message *msg);

/* The header's "subshell_id". Its text is empty for the parent subshell. */
json_slice message_subshell_id(const message *msg);

/* Whether the parent header of `msg` is the header of `request`. */
bool message_is_child(const message *msg, const message *request);

/* A bridged kernel joins short `stream` messages that follow each other. The joined one has this
 * metadata, their contents with a line end between them, and the sequence of the last. */
#define MESSAGE_JOINED_METADATA "{\"cellbridge\":\"joined\"}"

enum { MESSAGE_MAX_JOINED_BYTES = 32 * 1024 };

/* Lends `on_each` the messages that were joined in `msg`, each with an id of its own, or else `msg`
 * itself. */
void message_split(const message *msg, void (*on_each)(void *data, const message *each),
                   void *data);

/* Writes "X_reply" for "X_request". Returns false if the message is not a request. */
bool message_reply_type(const message *request, char type[MESSAGE_ID_SIZE]);
