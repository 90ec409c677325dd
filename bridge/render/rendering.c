#include "render/rendering.h"

#include "base/alloc.h"
#include "ipc/event.h"
#include "render/ending_text.h"
#include "render/outputs.h"
#include "render/result_text.h"

#include <inttypes.h>
#include <stdarg.h>

enum { MAX_FILES_NAMED = 20, MAX_DISPLAY_ID_BYTES = 1024 };

enum { HEADING, OUTPUTS, VALUE, FAILURE, NOTES, SECTION_COUNT };

struct rendering {
    bool wants_images;
    install_outlook outlook;
    section sections[SECTION_COUNT];
    outputs *outputs; /* until it becomes its section */
    json_t *images;
    json_t *files;
    size_t images_left_out;

    /* The result that is arriving. */
    section result;
    buffer display_id;
    /* By display id: the index of its first image, which that of an update replaces. */
    json_t *display_images;
    bool result_has_image;
};

rendering *rendering_new(bool wants_images)
{
    rendering *r = xalloc(sizeof *r);
    r->wants_images = wants_images;
    r->outputs = outputs_new();
    r->images = json_array();
    r->display_images = json_object();
    return r;
}

void rendering_free(rendering *r)
{
    if (!r)
        return;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        section_release(&r->sections[i]);
    outputs_free(r->outputs);
    json_decref(r->images);
    json_decref(r->files);
    json_decref(r->display_images);
    section_release(&r->result);
    buffer_release(&r->display_id);
    free(r);
}

void rendering_set_outlook(rendering *r, install_outlook outlook)
{
    r->outlook = outlook;
}

static void take_line(void *to, screen_stream stream, span line)
{
    (void)stream;
    section_add(to, line);
}

/* R's tracebacks and Node's values come in colour. */
static void add_without_colours(section *to, span text)
{
    if (!memchr(text.data, '\x1B', text.len)) {
        section_add(to, text);
        return;
    }
    screen *s = screen_new(take_line, to);
    screen_write(s, SCREEN_STDOUT, text);
    screen_flush(s, false);
    screen_free(s);
}

static const json_t *replaced_image(const rendering *r)
{
    span id = buffer_span(&r->display_id);
    return r->result_has_image ? NULL : json_object_getn(r->display_images, id.data, id.len);
}

size_t rendering_image_room(const rendering *r)
{
    size_t room = RENDERING_MAX_IMAGES - json_array_size(r->images) + (replaced_image(r) != NULL);
    return r->wants_images ? room : 0;
}

void rendering_add_result_text(rendering *r, span text)
{
    add_without_colours(&r->result, text);
}

void rendering_add_result_image(rendering *r, const char *mime_type, span data, span caption)
{
    if (rendering_image_room(r) == 0)
        return;
    json_t *image = json_pack("{s:s, s:o}", "mimeType", mime_type, "data", json_from_text(data));
    const json_t *replaced = replaced_image(r);
    size_t index = replaced ? (size_t)json_integer_value(replaced) : json_array_size(r->images);
    if (replaced)
        json_array_set_new(r->images, index, image);
    else
        json_array_append_new(r->images, image);
    if (r->display_id.len > 0 && !r->result_has_image)
        json_object_setn_new_nocheck(r->display_images, r->display_id.data, r->display_id.len,
                                     json_integer((json_int_t)index));
    r->result_has_image = true;
    AUTO_FREE char *label =
        xasprintf("[image %zu%s%.*s]\n", index + 1, caption.len ? ": " : "", SPAN_ARGS(caption));
    section_end_line(&r->result);
    section_add(&r->result, span_of(label));
}

void rendering_end_result(rendering *r, bool is_main)
{
    section_end_line(&r->result);
    if (is_main && r->sections[VALUE].start.len == 0)
        r->sections[VALUE] = TAKE_VALUE(r->result, r->sections[VALUE]);
    else
        outputs_add_display(r->outputs, buffer_span(&r->display_id), &r->result);
    section_release(&r->result);
    buffer_clear(&r->display_id);
    r->result_has_image = false;
}

static bool add_result(rendering *r, span event)
{
    AUTO_BUFFER buffer text = {0};
    result_choice choice = result_choose(event, false);
    if (!result_text(&choice, rendering_image_room(r) > 0, &text))
        return false;
    r->images_left_out += r->wants_images && choice.kind == RESULT_BITMAP;
    rendering_add_result_text(r, buffer_span(&text));
    rendering_end_result(r, span_is(json_scan_member(event, "is_main_result").text, "true"));
    return true;
}

static void add_error(rendering *r, span event)
{
    AUTO_BUFFER buffer text = {0};
    error_text(event, &text);
    add_without_colours(&r->sections[FAILURE], text.len ? buffer_span(&text) : SPAN("Error"));
    section_end_line(&r->sections[FAILURE]);
    buffer_clear(&text);
    error_text_advice(event, r->outlook, &text);
    section_add(&r->sections[NOTES], buffer_span(&text));
}

static void add_ending(rendering *r, span event)
{
    AUTO_BUFFER buffer text = {0};
    size_t file_count;
    json_decref(r->files);
    r->files = ending_files(event, MAX_FILES_NAMED, &file_count);
    if (file_count > 0) {
        buffer_add_text(&text, "[files written: ");
        ending_text_list(r->files, file_count, &text);
        buffer_add_text(&text, "]\n");
    }
    if (r->images_left_out > 0)
        buffer_printf(&text, "[only the first %d images are shown]\n", RENDERING_MAX_IMAGES);
    ending_text_variables(event, &text);
    section_add(&r->sections[NOTES], buffer_span(&text));
}

static void clear_outputs(rendering *r)
{
    outputs_free(r->outputs);
    r->outputs = outputs_new();
    section_release(&r->sections[VALUE]);
    json_array_clear(r->images);
    json_object_clear(r->display_images);
    r->images_left_out = 0;
}

bool rendering_add_event(rendering *r, span event)
{
    AUTO_BUFFER buffer text = {0};
    json_slice type = json_scan_member(event, "type");
    if (json_slice_is(type, "stdout") || json_slice_is(type, "stderr")) {
        event_string(event, "text", &text);
        rendering_write(r, json_slice_is(type, "stdout") ? SCREEN_STDOUT : SCREEN_STDERR,
                        buffer_span(&text));
    } else if (json_slice_is(type, "result")) {
        return add_result(r, event);
    } else if (json_slice_is(type, "display")) {
        buffer_clear(&r->display_id);
        buffer_add(&r->display_id,
                   span_head(json_scan_member(event, "display_id").text, MAX_DISPLAY_ID_BYTES));
    } else if (json_slice_is(type, "number_of_executions")) {
        rendering_preface(r, "[cell %" PRId64 "]",
                          json_slice_integer(json_scan_member(event, "execution_count"), 0));
    } else if (json_slice_is(type, "clear_output")) {
        clear_outputs(r);
    } else if (json_slice_is(type, "error")) {
        add_error(r, event);
    } else if (json_slice_is(type, "end_of_execution")) {
        add_ending(r, event);
    }
    return true;
}

void rendering_write(rendering *r, screen_stream stream, span bytes)
{
    outputs_write(r->outputs, stream, bytes);
}

void rendering_add_verbatim(rendering *r, span text)
{
    section_add(&r->sections[VALUE], text);
}

static __attribute__((format(printf, 2, 0))) void add_formatted(section *to, const char *format,
                                                                va_list arguments)
{
    char text[2 * ERROR_MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    section_add(to, span_of(text));
    section_end_line(to);
}

void rendering_preface(rendering *r, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(&r->sections[HEADING], format, arguments);
    va_end(arguments);
}

void rendering_note(rendering *r, const char *format, ...)
{
    section_end_line(&r->sections[VALUE]);
    va_list arguments;
    va_start(arguments, format);
    add_formatted(&r->sections[NOTES], format, arguments);
    va_end(arguments);
}

bool rendering_has_error(const rendering *r)
{
    return r->sections[FAILURE].start.len > 0;
}

const json_t *rendering_files(const rendering *r)
{
    return r->files;
}

const json_t *rendering_images(const rendering *r)
{
    return r->images;
}

void rendering_text(rendering *r, section_limit limit, buffer *out)
{
    if (r->outputs)
        outputs_finish(r->outputs, &r->sections[OUTPUTS]);
    outputs_free(TAKE(r->outputs));
    size_t len = 0;
    for (size_t i = OUTPUTS; i < SECTION_COUNT; i++)
        len += r->sections[i].start.len;
    if (len == 0)
        rendering_note(r, "[no output]");
    section_join(r->sections, SECTION_COUNT, limit, out);
}
