/* An execution as a model sees it: bounded text, and a few images. See docs/reference/rendering.md.
 *
 * Events are hostile. They are only scanned here, in linear time and bounded memory; HTML and
 * images are left to the decoder (protocol/decoder.h). */
#pragma once

#include "base/json.h"
#include "render/error_text.h"
#include "render/screen.h"
#include "render/section.h"

enum { RENDERING_MAX_IMAGES = 20, RENDERING_DEFAULT_LIMIT = 16000 };

typedef struct rendering rendering;

rendering *rendering_new(bool wants_images);
void rendering_free(rendering *r);

void rendering_set_outlook(rendering *r, install_outlook outlook);

/* False, with nothing added, for a result that takes the decoder. */
bool rendering_add_event(rendering *r, span event);

/* Such a result comes in parts, and then ends. An image is in base64, and its caption may be empty.
 * rendering_image_room says how many more images can be shown. */
size_t rendering_image_room(const rendering *r);
void rendering_add_result_text(rendering *r, span text);
void rendering_add_result_image(rendering *r, const char *mime_type, span data, span caption);
void rendering_end_result(rendering *r, bool is_main);

/* For what is not a cell: a command's output, text to be shown unchanged, and an opening or closing
 * line. */
void rendering_write(rendering *r, screen_stream stream, span bytes);
void rendering_add_verbatim(rendering *r, span text);
void rendering_preface(rendering *r, const char *format, ...) PRINTF_LIKE(2);
void rendering_note(rendering *r, const char *format, ...) PRINTF_LIKE(2);

bool rendering_has_error(const rendering *r);

/* The paths of the files that it names as written, or NULL. */
const json_t *rendering_files(const rendering *r);

/* [{mimeType, data}], in the order of their numbers in the text. */
const json_t *rendering_images(const rendering *r);

/* Appends the text. Only notes may be added once this has been called. With a limit of SIZE_MAX it
 * is all that was kept. */
void rendering_text(rendering *r, section_limit limit, buffer *out);
