/* Jupyter messages as a lying peer that has the key would send them. 0xFF separates frames. */
#include "core/content.h"
#include "jupyter/frames.h"

#include <assert.h>

enum { MAX_FUZZED_FRAMES = 32 };

static void take_part(void *bytes_left, const message *part)
{
    size_t *left = bytes_left;
    assert(strlen(message_id(part)) < MESSAGE_ID_SIZE);
    assert(message_get_parts(part)->content.len <= *left);
    *left -= message_get_parts(part)->content.len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span frames[MAX_FUZZED_FRAMES];
    size_t count = 0;
    for (span rest = {(const char *)data, size}; rest.len > 0 && count < MAX_FUZZED_FRAMES;) {
        const char *end = memchr(rest.data, 0xFF, rest.len);
        frames[count] = span_head(rest, end ? (size_t)(end - rest.data) : rest.len);
        rest = span_after(rest, frames[count++].len + 1);
    }
    session *s = session_new("");
    message_parts parts;
    span signature;
    error err = {0};
    AUTO_MESSAGE message *msg = NULL;
    if (frames_split(s, frames, count, &parts, &signature, &err))
        msg = message_new(&parts, &err);
    session_free(s);
    assert(msg ? message_id(msg)[0] && message_type(msg)[0] : err.code != ERR_NONE);
    if (msg) {
        AUTO_BUFFER buffer joined = {0};
        content_add_members(&joined, content_object(message_get_parts(msg)->content, "a"));
        assert(joined.len <= parts.content.len);
        parts.metadata = SPAN(MESSAGE_JOINED_METADATA);
        AUTO_MESSAGE message *marked = message_new(&parts, NULL);
        message_split(marked, take_part, &(size_t){parts.content.len});
    }
    return 0;
}
