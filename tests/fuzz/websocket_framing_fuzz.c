/* A Jupyter message keeps its channel and buffers through either WebSocket framing. */
#include "supervisor/ops/jupyter_framing.h"

#include <assert.h>

static void check_round_trip(framing style, channel_kind kind, const message *msg)
{
    AUTO_BUFFER buffer framed = {0};
    bool is_binary;
    if (!framing_write(style, kind, msg, &framed, &is_binary, NULL))
        return;
    channel_kind kind_again;
    AUTO_MESSAGE message *again =
        framing_read(style, is_binary, buffer_span(&framed), &kind_again, NULL);
    assert(again || style == FRAMING_LEGACY);
    if (!again)
        return;
    const message_parts *before = message_get_parts(msg), *after = message_get_parts(again);
    assert(kind_again == kind && before->buffer_count == after->buffer_count);
    for (size_t i = 0; i < before->buffer_count; i++)
        assert(span_equal(before->buffers[i], after->buffers[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    span bytes = {(const char *)data + 1, size - 1};
    channel_kind kind;
    AUTO_MESSAGE message *read =
        framing_read(data[0] & 1 ? FRAMING_V1 : FRAMING_LEGACY, data[0] & 2, bytes, &kind, NULL);

    /* Random bytes seldom make a header, so they also go in as a kernel's content and buffers. */
    span buffers[] = {span_head(bytes, data[0]), span_after(bytes, data[0])};
    message_parts parts = {.header = SPAN("{\"msg_id\":\"1\",\"msg_type\":\"comm_msg\"}"),
                           .content = bytes,
                           .buffers = buffers,
                           .buffer_count = data[0] % 3};
    AUTO_MESSAGE message *made = message_new(&parts, NULL);
    for (framing style = FRAMING_LEGACY; style <= FRAMING_V1; style++) {
        if (read)
            check_round_trip(style, kind, read);
        check_round_trip(style, CHANNEL_SHELL, made);
    }
    return 0;
}
