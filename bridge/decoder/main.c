/* The decoder: see protocol/decoder.h. Its connection is descriptor 0. */
#include "base/file.h"
#include "decoder/formats.h"
#include "decoder/result.h"
#include "ipc/frame.h"
#include "protocol/decoder.h"

#include <sys/resource.h>

#define TEXT_FRAME_BYTES MIB

enum { CONNECTION = 0 };

static bool receive_event(buffer *event, size_t *image_room)
{
    AUTO_FRAME frame f = {0};
    error err;
    while (frame_receive(CONNECTION, DECODER_MAX_EVENT_BYTES, &f, &err)) {
        if (f.kind != FRAME_DATA) {
            AUTO_JSON json_t *order = frame_json(&f, &err);
            *image_room = (size_t)json_get_integer(order, "images", 0);
            return true;
        }
        buffer_add(event, span_head(f.payload, DECODER_MAX_EVENT_BYTES - event->len));
    }
    return false;
}

static void send_result(const decoded_result *result)
{
    for (span rest = buffer_span(&result->text); rest.len > 0;
         rest = span_after(rest, TEXT_FRAME_BYTES))
        frame_send(CONNECTION, FRAME_DATA, span_head(rest, TEXT_FRAME_BYTES), NULL, NULL);
    for (size_t i = 0; i < json_array_size(result->images); i++)
        frame_send_json(CONNECTION, FRAME_JSON, json_array_get(result->images, i), NULL, NULL);
    frame_send_json(CONNECTION, FRAME_END, NULL, NULL, NULL);
}

static bool serve_one(void)
{
    AUTO_BUFFER buffer event = {0};
    AUTO_JSON json_t *images = json_array();
    decoded_result result = {.images = images};
    if (!receive_event(&event, &result.image_room))
        return false;
    alarm(DECODER_TIMEOUT_S);
    result_decode(buffer_span(&event), &result);
    alarm(0);
    send_result(&result);
    buffer_release(&result.text);
    return true;
}

int main(void)
{
    /* If the sandbox runs out of memory, this must go and not a kernel with its variables. */
    if (!file_write(AT_FDCWD, "/proc/self/oom_score_adj", SPAN("1000"), 0, NULL))
        return 1;
    rlim_t memory = DECODER_MAX_MEMORY_MB * MIB;
    setrlimit(RLIMIT_DATA, &(struct rlimit){memory, memory});
    fcntl(CONNECTION, F_SETFL, 0);

    AUTO_JSON json_t *greeting = json_pack("{s:b}", "draws_svg", svg_can_be_drawn());
    frame_send_json(CONNECTION, FRAME_JSON, greeting, NULL, NULL);
    while (serve_one())
        ;
    return 0;
}
