#include "decoder/html_text.h"

#include "base/base64.h"
#include "decoder/table_grid.h"

#include <ctype.h>
#include <gumbo.h>
#include <stdio.h>
#include <sys/param.h>

/* A tag takes the parser several hundred bytes. */
enum { MAX_TAGS = 400 * 1000, MAX_DEPTH = 400, MAX_ADDRESS_BYTES = 300, MAX_ICON_WIDTH = 64 };

typedef struct {
    buffer *out;
    html_images images;
    span source;
    int depth;
    int list_depth;
    bool keeps_spaces;
    bool wants_space;
    bool is_after_marker; /* of a list's item or a heading, which the next text follows */
} writer;

static void write_node(writer *w, const GumboNode *node);
static void write_page(writer *w);

static bool is_at_line_start(const writer *w)
{
    return w->out->len == 0 || w->out->data[w->out->len - 1] == '\n';
}

static void end_line(writer *w)
{
    if (!is_at_line_start(w) && !w->is_after_marker)
        buffer_add_text(w->out, "\n");
}

static void write_text(writer *w, const char *text)
{
    for (; *text; text++) {
        bool is_hard_space = strncmp(text, "\u00A0", 2) == 0;
        text += is_hard_space;
        if (!w->keeps_spaces && (is_hard_space || isspace((unsigned char)*text))) {
            w->wants_space = true;
            continue;
        }
        if (w->wants_space && !is_at_line_start(w) && !w->is_after_marker)
            buffer_add_text(w->out, " ");
        w->wants_space = w->is_after_marker = false;
        buffer_append(w->out, is_hard_space ? " " : text, 1);
    }
}

static const char *attribute(const GumboNode *node, const char *name)
{
    const GumboAttribute *found = gumbo_get_attribute(&node->v.element.attributes, name);
    return found ? found->value : NULL;
}

static bool is_element(const GumboNode *node, GumboTag tag)
{
    return node->type == GUMBO_NODE_ELEMENT && node->v.element.tag == tag;
}

static bool is_among(const GumboNode *node, const char *names)
{
    char name[32];
    snprintf(name, sizeof name, " %s ", gumbo_normalized_tagname(node->v.element.tag));
    return strstr(names, name) != NULL;
}

/* For the tags that the parser has no name for. */
static bool opens_with(const GumboNode *node, const char *start)
{
    GumboStringPiece tag = node->v.element.original_tag;
    return tag.length > 0 && span_starts_with((span){tag.data, tag.length}, start);
}

static bool has_style(const GumboNode *node, const char *part)
{
    return node->type == GUMBO_NODE_ELEMENT && strcasestr(attribute(node, "style") ?: "", part);
}

static bool is_hidden(const GumboNode *node)
{
    return is_among(node, " head script style noscript ") || attribute(node, "hidden") ||
           has_style(node, "display:none") || has_style(node, "display: none");
}

/* A browser leaves a gap around these, without which two numbers would read as one. */
static bool stands_apart(const GumboNode *node)
{
    return node->v.element.tag_namespace != GUMBO_NAMESPACE_HTML ||
           is_among(node, " button input meter progress textarea ") || has_style(node, "block") ||
           has_style(node, "margin") || has_style(node, "padding") || has_style(node, "float") ||
           has_style(node->parent, "flex") || has_style(node->parent, "grid");
}

static void write_children(writer *w, const GumboNode *node)
{
    const GumboVector *children = &node->v.element.children;
    for (unsigned i = 0; i < children->length; i++)
        write_node(w, children->data[i]);
}

static long number_in(const GumboNode *node, const char *name)
{
    return strtol(attribute(node, name) ?: "1", NULL, 10);
}

static void add_rows(writer *w, const GumboNode *parent, table_grid *grid)
{
    const GumboVector *children = &parent->v.element.children;
    for (unsigned i = 0; i < children->length; i++) {
        const GumboNode *node = children->data[i];
        if (node->type != GUMBO_NODE_ELEMENT || is_hidden(node))
            continue;
        if (is_among(node, " td th ")) {
            AUTO_BUFFER buffer text = {0};
            write_children(&(writer){&text, w->images, w->source, .depth = w->depth}, node);
            table_grid_add(grid, buffer_span(&text), number_in(node, "rowspan"),
                           number_in(node, "colspan"));
        } else if (is_among(node, " thead tbody tfoot tr ")) {
            add_rows(w, node, grid);
        } else {
            write_node(w, node);
        }
        if (is_element(node, GUMBO_TAG_TR))
            table_grid_end_row(grid, w->out);
        if (is_element(node, GUMBO_TAG_THEAD))
            table_grid_rule(grid, w->out);
    }
}

static void write_table(writer *w, const GumboNode *table)
{
    AUTO(table_grid_release) table_grid grid = {0};
    w->is_after_marker = false;
    end_line(w);
    add_rows(w, table, &grid);
}

static void write_list(writer *w, const GumboNode *list)
{
    long number = MIN(number_in(list, "start"), INT32_MAX);
    const GumboVector *items = &list->v.element.children;
    w->list_depth++;
    for (unsigned i = 0; i < items->length; i++) {
        if (is_element(items->data[i], GUMBO_TAG_LI) && !is_hidden(items->data[i])) {
            w->is_after_marker = false;
            end_line(w);
            buffer_printf(w->out, "%*s", 2 * (w->list_depth - 1), "");
            if (is_element(list, GUMBO_TAG_OL))
                buffer_printf(w->out, "%ld. ", number++);
            else
                buffer_add_text(w->out, "- ");
            w->is_after_marker = true;
        }
        write_node(w, items->data[i]);
    }
    w->list_depth--;
    w->is_after_marker = false;
}

static bool is_worth_giving(const char *address)
{
    return address && *address && *address != '#' && strlen(address) <= MAX_ADDRESS_BYTES &&
           strncmp(address, "data:", strlen("data:")) != 0 &&
           strncmp(address, "javascript:", strlen("javascript:")) != 0;
}

static bool offer_embedded_image(const writer *w, const char *address)
{
    const char *data = strstr(address, ";base64,");
    AUTO_BUFFER buffer file = {0};
    return data && span_starts_with(span_of(address), "data:image/") &&
           base64_decode(&file, span_of(data + strlen(";base64,"))) &&
           w->images.on_image(w->images.data, buffer_span(&file),
                              span_starts_with(span_of(address), "data:image/svg"));
}

/* matplotlib's animations keep their frames in a script, which fills an empty image. */
static bool offer_first_frame(const writer *w)
{
    static const char opening[] = "frames[0] = \"";
    const char *found = memmem(w->source.data, w->source.len, opening, strlen(opening));
    if (!found)
        return false;
    span rest = span_after(w->source, (size_t)(found - w->source.data) + strlen(opening));
    AUTO_BUFFER buffer address = {0};
    for (size_t i = 0; i < rest.len && rest.data[i] != '"'; i++)
        buffer_append(&address, rest.data + i, rest.data[i] != '\\');
    return offer_embedded_image(w, buffer_string(&address));
}

static void write_embedded(writer *w, const GumboNode *node)
{
    const char *address = attribute(node, "src"), *label = attribute(node, "alt");
    bool is_shown = address && offer_embedded_image(w, address);
    if (span_starts_with(span_of(attribute(node, "id") ?: ""), "_anim_img") && offer_first_frame(w))
        label = "the first frame of an animation";
    if (is_shown && !label)
        return;
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, " [%s", gumbo_normalized_tagname(node->v.element.tag));
    if (label && *label)
        buffer_printf(&text, ": %s", label);
    if (is_worth_giving(address))
        buffer_printf(&text, " at %s", address);
    buffer_add_text(&text, "] ");
    write_text(w, buffer_string(&text));
}

static void write_link(writer *w, const GumboNode *node)
{
    size_t before = w->out->len;
    write_children(w, node);
    const char *address = attribute(node, "href");
    if (is_worth_giving(address) && !strstr(buffer_string(w->out) + before, address))
        buffer_printf(w->out, " (%s)", address);
}

/* A drawing, as against an icon, is wide, holds many shapes or stands by itself. */
static bool offer_drawing(const writer *w, const GumboNode *node)
{
    const GumboElement *svg = &node->v.element;
    span source =
        span_head(span_after(w->source, svg->start_pos.offset),
                  svg->end_pos.offset + svg->original_end_tag.length - svg->start_pos.offset);
    bool is_drawing = is_element(node->parent, GUMBO_TAG_BODY) || source.len > 4 * KIB ||
                      number_in(node, "width") > MAX_ICON_WIDTH;
    return is_drawing && !memmem(source.data, source.len, "<symbol", strlen("<symbol")) &&
           w->images.on_image(w->images.data, source, true);
}

static void write_frame(writer *w, const GumboNode *node)
{
    AUTO_BUFFER buffer text = {0};
    span page = span_of(attribute(node, "srcdoc"));
    write_page(&(writer){&text, w->images, page, .depth = w->depth});
    if (text.len == 0) {
        write_embedded(w, node);
        return;
    }
    end_line(w);
    buffer_add(w->out, buffer_span(&text));
}

static void write_control(writer *w, const GumboNode *node)
{
    const char *type = attribute(node, "type") ?: "", *value = attribute(node, "value");
    AUTO_BUFFER buffer text = {0};
    if (strcasecmp(type, "checkbox") == 0 || strcasecmp(type, "radio") == 0)
        buffer_add_text(&text, attribute(node, "checked") ? "[x]" : "[ ]");
    else if (value && !is_element(node, GUMBO_TAG_INPUT))
        buffer_printf(&text, "[%s of %s]", value, attribute(node, "max") ?: "1");
    else if (value && *value && strcasecmp(type, "hidden") != 0)
        buffer_printf(&text, "[%s]", value);
    write_text(w, buffer_string(&text));
}

static void write_between(writer *w, const char *before, const GumboNode *node, const char *after)
{
    write_text(w, before);
    write_children(w, node);
    write_text(w, after);
}

/* Or 10 to the power of 3 would read as 103. */
static void write_power(writer *w, const GumboNode *node)
{
    const GumboVector *parts = &node->v.element.children;
    const GumboNode *first = parts->length > 0 ? parts->data[0] : NULL;
    const char *text = first && first->type == GUMBO_NODE_TEXT ? first->v.text.text : "";
    bool is_compound = parts->length > 1 || (*text && strpbrk(text + 1, "+-*/"));
    write_between(w, is_compound ? "^(" : "^", node, is_compound ? ")" : "");
}

/* MathML's fractions and powers. */
static void write_operation(writer *w, const GumboNode *node, const char *sign)
{
    const GumboVector *parts = &node->v.element.children;
    for (unsigned i = 0, written = 0; i < parts->length; i++) {
        const GumboNode *part = parts->data[i];
        if (part->type != GUMBO_NODE_ELEMENT)
            continue;
        bool is_compound = part->v.element.children.length > 1;
        write_text(w, written++ > 0 ? sign : "");
        write_text(w, is_compound ? " (" : "");
        write_node(w, part);
        write_text(w, is_compound ? ") " : "");
    }
}

static void write_content(writer *w, const GumboNode *node)
{
    if (is_element(node, GUMBO_TAG_TABLE)) {
        write_table(w, node);
    } else if (is_among(node, " ul ol ")) {
        write_list(w, node);
    } else if (is_element(node, GUMBO_TAG_A)) {
        write_link(w, node);
    } else if (is_element(node, GUMBO_TAG_IFRAME) && attribute(node, "srcdoc")) {
        write_frame(w, node);
    } else if (is_among(node, " input meter progress ")) {
        write_control(w, node);
    } else if (is_among(node, " del s strike ")) {
        write_between(w, "~~", node, "~~");
    } else if (is_element(node, GUMBO_TAG_SUP)) {
        write_power(w, node);
    } else if (opens_with(node, "<mfrac") || opens_with(node, "<msup")) {
        write_operation(w, node, opens_with(node, "<mfrac") ? "/" : "^");
    } else if (is_among(node, " img video audio iframe embed ")) {
        write_embedded(w, node);
    } else if (is_element(node, GUMBO_TAG_PRE)) {
        bool kept_spaces = TAKE_VALUE(w->keeps_spaces, true);
        write_children(w, node);
        w->keeps_spaces = kept_spaces;
    } else if (is_among(node, " h1 h2 h3 h4 h5 h6 ")) {
        int level = gumbo_normalized_tagname(node->v.element.tag)[1] - '0';
        buffer_printf(w->out, "%.*s ", level, "######");
        w->is_after_marker = true;
        write_children(w, node);
        w->is_after_marker = false;
    } else if (!is_element(node, GUMBO_TAG_SVG) || !offer_drawing(w, node)) {
        write_children(w, node);
    }
}

static void write_node(writer *w, const GumboNode *node)
{
    static const char blocks[] =
        " address article aside blockquote br caption center dd details div dl dt fieldset "
        "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p "
        "pre section summary table ul ";
    if (node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE)
        write_text(w, node->v.text.text);
    if (node->type != GUMBO_NODE_ELEMENT || is_hidden(node) || is_among(node, " title ") ||
        opens_with(node, "<metadata"))
        return;
    if (w->depth == MAX_DEPTH) {
        write_text(w, " [nested too deeply to show] ");
        return;
    }
    bool is_block = is_among(node, blocks);
    bool is_apart = stands_apart(node);
    w->wants_space |= is_apart;
    if (is_block)
        end_line(w);
    w->depth++;
    write_content(w, node);
    w->depth--;
    w->wants_space |= is_apart;
    if (is_block)
        end_line(w);
}

static void write_page(writer *w)
{
    span html = w->source;
    size_t len = 0;
    for (size_t tags = 0; len < html.len && tags < MAX_TAGS; len++)
        tags += html.data[len] == '<';
    GumboOptions options = kGumboDefaultOptions;
    options.max_errors = 0;
    GumboOutput *page = gumbo_parse_with_options(&options, html.data, len - (len < html.len));
    write_node(w, page->root);
    end_line(w);
    if (len < html.len)
        buffer_printf(w->out, "[the HTML goes on, past the %d tags that are read]\n", MAX_TAGS);
    gumbo_destroy_output(&options, page);
}

void html_text(span html, html_images images, buffer *out)
{
    write_page(&(writer){out, images, .source = html});
}
