#include "decoder/result.h"

#include "base/base64.h"
#include "decoder/formats.h"
#include "decoder/html_text.h"
#include "decoder/image.h"
#include "decoder/plotly_text.h"
#include "render/chart_text.h"
#include "render/result_text.h"

enum { MAX_CAPTION_BYTES = 4000 };

static bool has_room(const decoded_result *out)
{
    return json_array_size(out->images) < out->image_room;
}

static bool add_image(decoded_result *out, span file, bool is_svg, span chart, error *err)
{
    AUTO_BUFFER buffer png = {0};
    AUTO(fitted_image_release) fitted_image image = {0};
    if ((is_svg && !svg_to_png(file, &png, err)) ||
        !image_fit(is_svg ? buffer_span(&png) : file, &image, err))
        return false;
    AUTO_BUFFER buffer caption = {0};
    AUTO_BUFFER buffer data = {0};
    if (chart.len > 0)
        chart_text(chart, false, &caption);
    if (caption.len > MAX_CAPTION_BYTES) {
        caption.len = MAX_CAPTION_BYTES;
        buffer_add_text(&caption, "...");
    }
    buffer_add(&caption, span_after(buffer_span(&image.remarks), chart.len ? 0 : strlen("; ")));
    base64_encode(&data, buffer_span(&image.file));
    json_array_append_new(out->images, json_pack("{s:s, s:o, s:s}", "mime_type", image.mime_type,
                                                 "caption", json_from_text(buffer_span(&caption)),
                                                 "data", buffer_string(&data)));
    return true;
}

static bool add_embedded_image(void *data, span file, bool is_svg)
{
    error err;
    return has_room(data) && add_image(data, file, is_svg, SPAN(""), &err);
}

static bool refuse_image(void *data, span file, bool is_svg)
{
    (void)data;
    (void)file;
    (void)is_svg;
    return false;
}

static void add_bitmap(const result_choice *choice, decoded_result *out)
{
    /* Base64 with no line breaks needs no unescaping, which would copy all of it. */
    span base64 = span_head(span_after(choice->content.text, 1), choice->content.text.len - 2);
    AUTO_BUFFER buffer unescaped = {0};
    if (memchr(base64.data, '\\', base64.len)) {
        json_slice_decode(choice->content, &unescaped);
        base64 = buffer_span(&unescaped);
    }
    AUTO_BUFFER buffer file = {0};
    error err = {.message = "it is not in base64"};
    if (!base64_decode(&file, base64) ||
        !add_image(out, buffer_span(&file), false, choice->chart, &err))
        buffer_printf(&out->text, "[an image cannot be shown: %s]", err.message);
}

/* One that is not drawn gives its labels. */
static void add_svg(const result_choice *choice, decoded_result *out)
{
    AUTO_BUFFER buffer source = {0};
    json_slice_decode(choice->content, &source);
    error err = {0};
    if (has_room(out) && add_image(out, buffer_span(&source), true, choice->chart, &err))
        return;
    AUTO_BUFFER buffer labels = {0};
    if (choice->chart.len > 0)
        chart_text(choice->chart, true, &labels);
    else
        html_text(buffer_span(&source), (html_images){refuse_image, NULL}, &labels);
    labels.len -= labels.len > 0 && labels.data[labels.len - 1] == '\n';
    buffer_printf(&out->text, "[svg image%s%s%s%s]", labels.len ? ": " : "", buffer_string(&labels),
                  err.code ? "; " : "", err.message);
}

static void add_choice(const result_choice *choice, decoded_result *out)
{
    if (result_text(choice, has_room(out), &out->text))
        return;
    if (choice->kind == RESULT_BITMAP) {
        add_bitmap(choice, out);
    } else if (choice->kind == RESULT_SVG) {
        add_svg(choice, out);
    } else if (choice->kind == RESULT_PLOTLY) {
        plotly_text(choice->content.text, &out->text);
    } else {
        AUTO_BUFFER buffer html = {0};
        json_slice_decode(choice->content, &html);
        html_text(buffer_span(&html), (html_images){add_embedded_image, out}, &out->text);
    }
}

void result_decode(span event, decoded_result *out)
{
    result_choice choice = result_choose(event, false);
    add_choice(&choice, out);
    if (choice.kind == RESULT_HTML && out->text.len == 0 && json_array_size(out->images) == 0) {
        choice = result_choose(event, true);
        add_choice(&choice, out);
    }
}
