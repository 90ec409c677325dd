#include "decoder/plotly_text.h"

#include "ipc/event.h"
#include "render/chart_text.h"

#include <math.h>

enum { MAX_TRACES = 40, MAX_VALUES = 50 };

/* The values of one array: the first few, the last, and their range if they are numbers. */
typedef struct {
    buffer *out;
    size_t count;
    buffer last;
    double least;
    double greatest;
} listing;

static buffer *next_value(listing *l, double number)
{
    l->least = fmin(l->least, number);
    l->greatest = fmax(l->greatest, number);
    l->last.len = 0;
    if (++l->count > MAX_VALUES)
        return &l->last;
    buffer_add_text(l->out, l->count > 1 ? ", " : "");
    return l->out;
}

static void list_json(listing *l, span array)
{
    json_scan scan = json_scan_begin(array);
    json_slice value;
    for (json_scan_enter(&scan, '[');
         json_scan_next_item(&scan) && json_scan_value(&scan, &value);) {
        char *end;
        double number = strtod(value.text.data, &end); /* stops at the comma or the bracket */
        chart_text_value(value, next_value(l, end > value.text.data ? number : NAN));
    }
}

#define READ_AS(name, type)                                                                        \
    if (json_slice_is(dtype, name) && bytes->len >= sizeof(type)) {                                \
        type value;                                                                                \
        memcpy(&value, bytes->data, sizeof value);                                                 \
        *bytes = span_after(*bytes, sizeof value);                                                 \
        *number = (double)value;                                                                   \
        return true;                                                                               \
    }

static bool take_number(span *bytes, json_slice dtype, double *number)
{
    READ_AS("f8", double)
    READ_AS("f4", float)
    READ_AS("i1", int8_t)
    READ_AS("u1", uint8_t)
    READ_AS("i2", int16_t)
    READ_AS("u2", uint16_t)
    READ_AS("i4", int32_t)
    READ_AS("u4", uint32_t)
    return false;
}

/* Plotly 6 sends a numpy array as {dtype, bdata, shape?}. */
static void list_typed_array(listing *l, span array, span bytes)
{
    json_slice dtype = json_scan_member(array, "dtype");
    int digits = json_slice_is(dtype, "f4") ? 7 : 15;
    for (double number; take_number(&bytes, dtype, &number);)
        buffer_printf(next_value(l, number), "%.*g", digits, number);
}

static void add_array(const char *name, span array, buffer *out)
{
    AUTO_BUFFER buffer bytes = {0};
    AUTO_BUFFER buffer shape = {0};
    if (!span_starts_with(array, "[") && !event_bytes(array, "bdata", &bytes))
        return;
    buffer_printf(out, "  %s", name);
    if (event_string(array, "shape", &shape))
        buffer_printf(out, " (of shape %s, row by row)", buffer_string(&shape));
    buffer_add_text(out, ": ");
    listing l = {out, .least = NAN, .greatest = NAN};
    if (bytes.len > 0)
        list_typed_array(&l, array, buffer_span(&bytes));
    else
        list_json(&l, array);
    if (l.count > MAX_VALUES) {
        buffer_printf(out, ", ..., %s (%zu values", buffer_string(&l.last), l.count);
        if (!isnan(l.least))
            buffer_printf(out, ", from %.15g to %.15g", l.least, l.greatest);
        buffer_add_text(out, ")");
    }
    buffer_add_text(out, "\n");
    buffer_release(&l.last);
}

static void add_scalar(const char *before, json_slice value, buffer *out)
{
    if (value.text.len == 0 || span_is(value.text, "\"\"") || strchr("[{n", *value.text.data))
        return;
    buffer_add_text(out, before);
    chart_text_value(value, out);
}

/* A title is {text}, or in older figures the text alone. */
static json_slice title_of(span object)
{
    json_slice title = json_scan_member(object, "title");
    return json_slice_is_string(title) ? title : json_scan_member(title.text, "text");
}

static void add_axes(span layout, buffer *out)
{
    json_scan scan = json_scan_begin(layout);
    json_slice key, value;
    for (json_scan_enter(&scan, '{');
         json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value);) {
        if (json_slice_is(key, "scene"))
            add_axes(value.text, out);
        if (!span_starts_with(span_after(key.text, 2), "axis") || !title_of(value.text).text.len)
            continue;
        buffer_printf(out, "%c axis%.*s", key.text.data[1],
                      (int)(key.text.len - strlen("\"xaxis\"")), key.text.data + strlen("\"xaxis"));
        add_scalar(": ", title_of(value.text), out);
        add_scalar(", of type ", json_scan_member(value.text, "type"), out);
        buffer_add_text(out, "\n");
    }
}

/* Which arrays hold the data depends on the type of trace, so all are given. */
static void add_arrays(span object, const char *prefix, buffer *out)
{
    json_scan scan = json_scan_begin(object);
    json_slice key, value;
    for (json_scan_enter(&scan, '{');
         json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value);) {
        if (json_slice_is(key, "domain") || json_slice_is(key, "colorscale"))
            continue;
        AUTO_BUFFER buffer name = {0};
        buffer_add_text(&name, prefix);
        chart_text_value(key, &name);
        add_array(buffer_string(&name), value.text, out);
        buffer_add_text(&name, ".");
        if (!*prefix)
            add_arrays(value.text, buffer_string(&name), out);
    }
}

void plotly_text(span figure, buffer *out)
{
    span layout = json_scan_member(figure, "layout").text;
    buffer_add_text(out, "Plotly figure");
    add_scalar(": ", title_of(layout), out);
    buffer_add_text(out, "\n");
    add_axes(layout, out);

    json_scan traces = json_scan_begin(json_scan_member(figure, "data").text);
    size_t count = 0;
    json_slice trace;
    for (json_scan_enter(&traces, '[');
         json_scan_next_item(&traces) && json_scan_value(&traces, &trace);) {
        if (++count > MAX_TRACES)
            continue;
        buffer_printf(out, "trace %zu", count);
        add_scalar(", ", json_scan_member(trace.text, "type"), out);
        add_scalar(", ", json_scan_member(trace.text, "mode"), out);
        add_scalar(", named ", json_scan_member(trace.text, "name"), out);
        add_scalar(", value ", json_scan_member(trace.text, "value"), out);
        buffer_add_text(out, "\n");
        add_arrays(trace.text, "", out);
    }
    if (count > MAX_TRACES)
        buffer_printf(out, "[and %zu more traces]\n", count - MAX_TRACES);
}
