/* Which of a result's formats a model is shown, and the text of those that need no decoder. */
#pragma once

#include "base/json_scan.h"

typedef enum {
    RESULT_AS_IS, /* `content` is text, or JSON to be shown as its source */
    RESULT_BITMAP,
    RESULT_SVG,
    RESULT_HTML,
    RESULT_PLOTLY,
    RESULT_OTHER, /* nothing in it can be shown */
} result_kind;

/* Borrowed from the event. */
typedef struct {
    result_kind kind;
    const char *format; /* the name of an image's, or of another that cannot be shown */
    json_slice content;
    span chart;
} result_choice;

/* With skips_html, it is the choice for a result whose HTML has turned out to hold no text. */
result_choice result_choose(span event, bool skips_html);

/* Appends the text and returns true, unless that takes the decoder. */
bool result_text(const result_choice *choice, bool wants_images, buffer *out);
