#include "render/result_text.h"

#include "base/json_text.h"
#include "render/chart_text.h"

#include <sys/param.h>

/* One pass finds them all, as an event may run to many megabytes. */
typedef struct {
    json_slice text, html, markdown, latex, json, javascript, pdf, chart;
    json_slice png, jpeg, gif, webp, svg, plotly;
    json_slice other_source; /* the first other format that is text or JSON */
} formats;

static bool has(json_slice value)
{
    return value.text.len > 0 && !span_is(value.text, "null");
}

static bool contains(json_slice value, const char *part)
{
    return value.text.len > 0 && memmem(value.text.data, value.text.len, part, strlen(part));
}

static void find_formats(span object, formats *f, json_slice *extra)
{
    const struct {
        const char *name;
        json_slice *value;
    } known[] = {
        {"text", &f->text},         {"html", &f->html},
        {"markdown", &f->markdown}, {"latex", &f->latex},
        {"json", &f->json},         {"javascript", &f->javascript},
        {"pdf", &f->pdf},           {"chart", &f->chart},
        {"png", &f->png},           {"jpeg", &f->jpeg},
        {"svg", &f->svg},           {"image/gif", &f->gif},
        {"image/webp", &f->webp},   {"application/vnd.plotly.v1+json", &f->plotly},
        {"extra", extra},
    };
    json_scan scan = json_scan_begin(object);
    json_slice key, value;
    for (json_scan_enter(&scan, '{');
         json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value);) {
        for (size_t i = 0; i < ARRAY_LEN(known); i++) {
            if (json_slice_is(key, known[i].name))
                *known[i].value = value;
        }
        /* A widget's JSON is only its id. */
        if (!has(f->other_source) && !contains(key, "widget") &&
            (span_starts_with(key.text, "\"text/") || contains(key, "+json")))
            f->other_source = value;
    }
}

static bool has_several_lines(json_slice text)
{
    AUTO_BUFFER buffer decoded = {0};
    json_slice_decode(text, &decoded);
    return decoded.len > 1 && memchr(decoded.data, '\n', decoded.len - 1);
}

/* Such as <IPython.core.display.HTML object>, or Altair's alt.Chart(...). */
static bool is_bare_repr(json_slice text)
{
    span end = span_after(text.text, text.text.len - MIN(text.text.len, strlen("(...)\"")));
    return !has(text) || span_is(text.text, "\"\"") || span_is(end, "(...)\"") ||
           (span_starts_with(text.text, "\"<") && text.text.data[text.text.len - 2] == '>' &&
            !has_several_lines(text));
}

result_choice result_choose(span event, bool skips_html)
{
    formats f = {0};
    json_slice extra = {0}, ignored;
    find_formats(event, &f, &extra);
    find_formats(extra.text, &f, &ignored);

    /* A text of several lines was laid out to be read, as a DataFrame's is. scikit-learn's HTML is
     * a diagram, with advice for those who cannot see it. */
    bool prefers_text = skips_html || !has(f.html) || has_several_lines(f.text) ||
                        contains(f.html, "sk-text-repr-fallback");
    const json_slice none = {0};
    const result_choice preferences[] = {
        {RESULT_BITMAP, "png", .content = f.png},
        {RESULT_BITMAP, "jpeg", .content = f.jpeg},
        {RESULT_BITMAP, "gif", .content = f.gif},
        {RESULT_BITMAP, "webp", .content = f.webp},
        {RESULT_SVG, "svg", .content = f.svg},
        {RESULT_PLOTLY, .content = f.plotly},
        {RESULT_AS_IS, .content = f.markdown},
        {RESULT_AS_IS, .content = prefers_text && !is_bare_repr(f.text) ? f.text : none},
        {RESULT_HTML, .content = skips_html ? none : f.html},
        {RESULT_AS_IS, .content = f.latex},
        {RESULT_AS_IS, .content = f.json},
        {RESULT_OTHER, "chart", .content = f.chart},
        {RESULT_AS_IS, .content = f.other_source},
        {RESULT_OTHER, "PDF", .content = f.pdf},
        {RESULT_OTHER, "page that only scripts fill", .content = f.html},
        {RESULT_OTHER, "script", .content = f.javascript},
        {RESULT_AS_IS, .content = f.text},
    };
    result_choice choice = {RESULT_OTHER, .format = "result in an unknown format"};
    for (size_t i = ARRAY_LEN(preferences); i-- > 0;)
        choice = has(preferences[i].content) ? preferences[i] : choice;
    choice.chart = has(f.chart) ? f.chart.text : SPAN("");
    return choice;
}

/* Events are ASCII, but a model should read the letters and not their escapes. */
static void add_json_source(span json, buffer *out)
{
    for (const char *quote; (quote = memchr(json.data, '"', json.len));) {
        size_t before = (size_t)(quote - json.data);
        json_scan scan = json_scan_begin(span_after(json, before));
        json_slice string;
        if (!json_scan_value(&scan, &string))
            break;
        AUTO_BUFFER buffer text = {0};
        json_slice_decode(string, &text);
        buffer_add(out, span_head(json, before));
        json_text_quote_utf8(out, buffer_span(&text));
        json = span_after(json, before + string.text.len);
    }
    buffer_add(out, json);
}

bool result_text(const result_choice *choice, bool wants_images, buffer *out)
{
    if (choice->kind == RESULT_AS_IS && json_slice_is_string(choice->content)) {
        json_slice_decode(choice->content, out);
    } else if (choice->kind == RESULT_AS_IS) {
        add_json_source(choice->content.text, out);
    } else if (choice->kind == RESULT_BITMAP && !wants_images) {
        buffer_printf(out, "[%s image%s", choice->format, choice->chart.len > 0 ? ": " : "");
        if (choice->chart.len > 0)
            chart_text(choice->chart, true, out);
        buffer_add_text(out, "]");
    } else if (choice->kind == RESULT_OTHER && choice->chart.len > 0) {
        chart_text(choice->chart, true, out);
    } else if (choice->kind == RESULT_OTHER) {
        buffer_printf(out, "[a %s, with no text or image: save it to a file for a person to open]",
                      choice->format);
    } else {
        return false;
    }
    return true;
}
