#include "render/chart_text.h"

#include "base/utf8.h"

enum { MAX_ELEMENTS = 24, MAX_POINTS = 12, MAX_VALUE_BYTES = 200, MAX_DEPTH = 2 };

void chart_text_value(json_slice value, buffer *out)
{
    AUTO_BUFFER buffer text = {0};
    if (json_slice_is_string(value))
        json_slice_decode(value, &text);
    else
        buffer_add(&text, span_head(value.text, MAX_VALUE_BYTES + 1));
    span shown = span_head(buffer_span(&text), MAX_VALUE_BYTES);
    buffer_add(out, span_head(shown, utf8_whole_len(shown)));
    buffer_add_text(out, text.len > shown.len ? "..." : "");
}

static bool add_field(span object, const char *before, const char *name, buffer *out)
{
    json_slice value = json_scan_member(object, name);
    if (value.text.len == 0 || span_is(value.text, "null") || span_is(value.text, "\"\""))
        return false;
    buffer_add_text(out, before);
    chart_text_value(value, out);
    return true;
}

static void add_points(span points, bool with_points, buffer *out)
{
    AUTO_BUFFER buffer listed = {0};
    json_scan scan = json_scan_begin(points);
    json_slice last = {0};
    size_t count = 0;
    for (json_scan_enter(&scan, '[');
         json_scan_next_item(&scan) && json_scan_value(&scan, &last);) {
        if (++count <= MAX_POINTS) {
            buffer_add_text(&listed, " ");
            chart_text_value(last, &listed);
        }
    }
    if (count > MAX_POINTS) {
        buffer_add_text(&listed, count > MAX_POINTS + 1 ? " ... " : " ");
        chart_text_value(last, &listed);
    }
    buffer_printf(out, " (%zu points%s%s)", count, with_points ? ":" : "",
                  with_points ? buffer_string(&listed) : "");
}

static bool has_groups(span elements)
{
    json_scan scan = json_scan_begin(elements);
    span first = {0};
    json_slice element;
    for (json_scan_enter(&scan, '[');
         json_scan_next_item(&scan) && json_scan_value(&scan, &element);) {
        span group = json_scan_member(element.text, "group").text;
        if (first.data && !span_equal(first, group))
            return true;
        first = group;
    }
    return false;
}

static void add_element(span element, bool is_grouped, bool with_points, buffer *out)
{
    add_field(element, "", "label", out);
    if (is_grouped)
        add_field(element, "/", "group", out);
    add_field(element, "=", "value", out);
    span points = json_scan_member(element, "points").text;
    if (points.len > 0)
        add_points(points, with_points, out);
    AUTO_BUFFER buffer angle = {0};
    if (add_field(element, "", "angle", &angle))
        buffer_printf(out, "=%.1f%%", strtod(buffer_string(&angle), NULL) / 3.6);
    if (add_field(element, " (median ", "median", out)) {
        add_field(element, ", quartiles ", "first_quartile", out);
        add_field(element, " and ", "third_quartile", out);
        buffer_add_text(out, ")");
    }
}

static void add_chart(span chart, bool with_points, int depth, buffer *out);

/* An element with a type is a chart itself. */
static void add_elements(span elements, bool with_points, int depth, buffer *out)
{
    bool is_grouped = has_groups(elements);
    json_scan scan = json_scan_begin(elements);
    size_t count = 0;
    json_slice element;
    for (json_scan_enter(&scan, '[');
         json_scan_next_item(&scan) && json_scan_value(&scan, &element);) {
        if (++count > MAX_ELEMENTS)
            continue;
        buffer_add_text(out, count == 1 ? "; " : ", ");
        if (depth < MAX_DEPTH && json_scan_member(element.text, "type").text.len > 0) {
            buffer_add_text(out, "(");
            add_chart(element.text, with_points, depth + 1, out);
            buffer_add_text(out, ")");
        } else {
            add_element(element.text, is_grouped, with_points, out);
        }
    }
    if (count > MAX_ELEMENTS)
        buffer_printf(out, ", and %zu more", count - MAX_ELEMENTS);
}

static void add_chart(span chart, bool with_points, int depth, buffer *out)
{
    json_slice type = json_scan_member(chart, "type");
    bool is_named = !json_slice_is(type, "unknown") && !json_slice_is(type, "superchart") &&
                    add_field(chart, "", "type", out);
    buffer_add_text(out, is_named ? " chart" : "chart");
    if (add_field(chart, " '", "title", out))
        buffer_add_text(out, "'");
    add_field(chart, "; x: ", "x_label", out);
    add_field(chart, "; y: ", "y_label", out);
    add_elements(json_scan_member(chart, "elements").text, with_points, depth, out);
    add_elements(json_scan_member(chart, "overlays").text, with_points, depth, out);
}

void chart_text(span chart, bool with_points, buffer *out)
{
    add_chart(chart, with_points, 0, out);
}
