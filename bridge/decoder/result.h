/* One result, as the text and images that stand for it. */
#pragma once

#include "base/json.h"

typedef struct {
    buffer text;
    json_t *images; /* as protocol/decoder.h has them; they follow the text */
    size_t image_room;
} decoded_result;

/* What cannot be decoded is named in the text, with the cause. */
void result_decode(span event, decoded_result *out);
