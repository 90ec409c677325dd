/* HTML as the text that a reader would see: tables and lists as in Markdown, with no scripts or
 * styles. */
#pragma once

#include "base/buffer.h"

typedef struct {
    /* Gets an embedded image, and returns whether it will be shown after the text. */
    bool (*on_image)(void *data, span file, bool is_svg);
    void *data;
} html_images;

/* Appends nothing for a page with no text. */
void html_text(span html, html_images images, buffer *out);
