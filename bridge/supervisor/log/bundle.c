#include "supervisor/log/bundle.h"

#include "base/json_text.h"

enum { MAX_DISPLAY_ID_BYTES = 256 };

typedef enum {
    SHAPE_TEXT,
    SHAPE_REPR, /* text that loses its outer quotes, as E2B's does */
    SHAPE_OBJECT,
    SHAPE_ANY,
} field_shape;

typedef struct {
    const char *mime_type;
    const char *name;
    field_shape shape;
} field;

static const field fields[] = {
    {"text/plain", "text", SHAPE_REPR},
    {"text/html", "html", SHAPE_TEXT},
    {"text/markdown", "markdown", SHAPE_TEXT},
    {"image/svg+xml", "svg", SHAPE_TEXT},
    {"image/png", "png", SHAPE_TEXT},
    {"image/jpeg", "jpeg", SHAPE_TEXT},
    {"application/pdf", "pdf", SHAPE_TEXT},
    {"text/latex", "latex", SHAPE_TEXT},
    {"application/json", "json", SHAPE_ANY},
    {"application/javascript", "javascript", SHAPE_TEXT},
    {"application/vnd.cellbridge.table+json", "table", SHAPE_OBJECT},
    {"e2b/data", "data", SHAPE_OBJECT},
    {"e2b/chart", "chart", SHAPE_OBJECT},
};

typedef void entry_fn(void *writer, json_slice mime_type, json_slice value);

typedef struct {
    json_slice metadata;
    json_slice display_id;
} bundle_parts;

static json_slice id_in(json_slice transient)
{
    json_slice id = json_scan_member(transient.text, "display_id");
    return json_slice_is_string(id) && id.text.len <= MAX_DISPLAY_ID_BYTES ? id : (json_slice){0};
}

json_slice bundle_display_id(span content)
{
    return id_in(json_scan_member(content, "transient"));
}

/* One pass, as a single entry may run to many megabytes. */
static bool walk(span content, entry_fn *on_entry, void *writer, bundle_parts *parts)
{
    json_scan scan = json_scan_begin(content);
    if (!json_scan_enter(&scan, '{'))
        return false;
    json_slice key;
    json_slice value;
    while (json_scan_next_member(&scan, &key)) {
        if (json_slice_is(key, "data") && json_scan_enter(&scan, '{')) {
            while (json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value))
                on_entry(writer, key, value);
        } else if (!json_scan_value(&scan, &value)) {
            return false;
        } else if (json_slice_is(key, "metadata")) {
            parts->metadata = value;
        } else if (json_slice_is(key, "transient")) {
            parts->display_id = id_in(value);
        }
    }
    return json_scan_finish(&scan);
}

/* Appends a member to an object that is open at the end of `out`. */
static void add_member(buffer *out, json_slice key, json_slice value)
{
    if (out->data[out->len - 1] != '{')
        buffer_add_text(out, ",");
    json_scan_write(out, key);
    buffer_add_text(out, ":");
    json_scan_write(out, value);
}

/* Some kernels send text as nbformat stores it, in a list of lines. */
static bool is_text(json_slice value)
{
    json_scan scan = json_scan_begin(value.text);
    if (!json_scan_enter(&scan, '['))
        return json_slice_is_string(value);
    for (json_slice line; json_scan_next_item(&scan) && json_scan_value(&scan, &line);) {
        if (!json_slice_is_string(line))
            return false;
    }
    return true;
}

static span without_outer_quotes(span text)
{
    bool quoted = text.len >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
                  text.data[text.len - 1] == text.data[0];
    return quoted ? (span){text.data + 1, text.len - 2} : text;
}

/* Most reprs are in apostrophes, which JSON does not escape, and so need no decoding. */
static bool add_unquoted(buffer *out, span string)
{
    span inside = without_outer_quotes(string);
    span bare = without_outer_quotes(inside);
    if (bare.len == inside.len)
        return false;
    buffer_add_text(out, "\"");
    buffer_add(out, bare);
    buffer_add_text(out, "\"");
    return true;
}

static void add_text(buffer *out, json_slice value, field_shape shape)
{
    bool may_be_quoted = shape == SHAPE_REPR && (span_starts_with(value.text, "\"'") ||
                                                 span_starts_with(value.text, "\"\\"));
    if (json_slice_is_string(value) && !may_be_quoted) {
        json_scan_write(out, value);
        return;
    }
    if (may_be_quoted && value.is_strict && add_unquoted(out, value.text))
        return;
    AUTO_BUFFER buffer text = {0};
    json_scan scan = json_scan_begin(value.text);
    if (json_scan_enter(&scan, '[')) {
        for (json_slice line; json_scan_next_item(&scan) && json_scan_value(&scan, &line);)
            json_slice_decode(line, &text);
    } else {
        json_slice_decode(value, &text);
    }
    span whole = buffer_span(&text);
    json_text_quote(out, shape == SHAPE_REPR ? without_outer_quotes(whole) : whole);
}

static const field *field_for(json_slice mime_type, json_slice value)
{
    for (const field *f = fields; f < fields + ARRAY_LEN(fields); f++) {
        if (!json_slice_is(mime_type, f->mime_type))
            continue;
        if (f->shape == SHAPE_OBJECT)
            return span_starts_with(value.text, "{") ? f : NULL;
        return f->shape == SHAPE_ANY || is_text(value) ? f : NULL;
    }
    return NULL;
}

typedef struct {
    buffer *out;
    bool is_preview;
    buffer extra;
} field_writer;

static void write_field(void *writer, json_slice mime_type, json_slice value)
{
    field_writer *w = writer;
    const field *f = field_for(mime_type, value);
    if (!f) {
        if (w->extra.len == 0)
            buffer_add_text(&w->extra, ",\"extra\":{");
        add_member(&w->extra, mime_type, value);
        return;
    }
    if (w->is_preview && f->shape == SHAPE_OBJECT)
        return;
    buffer_printf(w->out, ",\"%s\":", f->name);
    if (f->shape == SHAPE_TEXT || f->shape == SHAPE_REPR)
        add_text(w->out, value, f->shape);
    else
        json_scan_write(w->out, value);
}

bool bundle_write_fields(buffer *out, span content, bool is_preview, json_slice *display_id)
{
    size_t len_before = out->len;
    field_writer writer = {.out = out, .is_preview = is_preview};
    bundle_parts parts = {0};
    bool ok = walk(content, write_field, &writer, &parts);
    if (writer.extra.len > 0) {
        buffer_add(out, buffer_span(&writer.extra));
        buffer_add_text(out, "}");
    }
    buffer_release(&writer.extra);
    if (!ok)
        out->len = len_before;
    *display_id = parts.display_id;
    return ok;
}

static bool is_json_type(json_slice mime_type)
{
    span name = mime_type.text;
    span suffix = SPAN("+json\"");
    return json_slice_is(mime_type, "application/json") ||
           (span_starts_with(name, "\"application/") &&
            span_equal(span_after(name, name.len - suffix.len), suffix));
}

static void write_output_entry(void *out, json_slice mime_type, json_slice value)
{
    if (is_json_type(mime_type) || is_text(value))
        add_member(out, mime_type, value);
}

bool bundle_write_output(buffer *out, span content)
{
    size_t len_before = out->len;
    bundle_parts parts = {0};
    buffer_add_text(out, "\"data\":{");
    if (!walk(content, write_output_entry, out, &parts)) {
        out->len = len_before;
        return false;
    }
    buffer_add_text(out, "},\"metadata\":");
    if (span_starts_with(parts.metadata.text, "{"))
        json_scan_write(out, parts.metadata);
    else
        buffer_add_text(out, "{}");
    return true;
}
