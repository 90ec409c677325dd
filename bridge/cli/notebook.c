#include "cli/notebook.h"

#include "base/alloc.h"
#include "base/json_scan.h"

#include <strings.h>

/* jansson would refuse or respell numbers in outputs, so the file is handled as slices of text. */

enum { NBFORMAT_MAJOR = 4 };

#define WIDGET_VIEW "application/vnd.jupyter.widget-view+json"
#define WIDGET_STATE "application/vnd.jupyter.widget-state+json"

/* It leaves no name behind in the context. */
#define SHOW_WIDGET_STATE                                                                          \
    "__import__('IPython').display.display({'" WIDGET_STATE "': __import__('ipywidgets')"          \
    ".Widget.get_manager_state()}, raw=True)"

typedef struct {
    span text;
    bool is_code;                    /* and not tagged to be left as it is */
    char execution_id[ID_UUID_SIZE]; /* empty until it has run */
    span executed;                   /* the same cell in the bridge's export */
} notebook_cell;

struct notebook {
    buffer text;
    buffer language;
    notebook_cell *cells; /* with one more at the end, which asks for the widgets' state */
    size_t cell_count;
    buffer export;
};

static json_scan scan_cells(span book)
{
    json_scan scan = json_scan_begin(json_scan_member(book, "cells").text);
    scan.failed = !json_scan_enter(&scan, '[');
    return scan;
}

static bool next_value(json_scan *array, json_slice *value)
{
    return json_scan_next_item(array) && json_scan_value(array, value);
}

static bool check_format(span text, error *err)
{
    json_scan scan = json_scan_begin(text);
    json_slice whole;
    if (!json_scan_value(&scan, &whole) || !json_scan_finish(&scan))
        return error_set(err, ERR_INVALID, "it is not valid JSON, so not a notebook");
    if (json_slice_integer(json_scan_member(text, "nbformat"), 0) != NBFORMAT_MAJOR ||
        scan_cells(text).failed)
        return error_set(err, ERR_INVALID, "it is not a notebook in nbformat 4");
    return true;
}

/* A cell's source is one string, or a list of its lines. False if it is anything else. */
static bool read_source(span cell, buffer *code)
{
    json_slice source = json_scan_member(cell, "source");
    json_scan list = json_scan_begin(source.text);
    if (!json_scan_enter(&list, '[')) {
        json_slice_decode(source, code);
        return json_slice_is_string(source);
    }
    for (json_slice line; next_value(&list, &line);) {
        if (!json_slice_is_string(line))
            return false;
        json_slice_decode(line, code);
    }
    return true;
}

/* A cell that is passed over in silence would let half a notebook count as a success. */
static bool check_cells(span text, error *err)
{
    json_slice cell;
    size_t number = 1;
    for (json_scan cells = scan_cells(text); next_value(&cells, &cell); number++) {
        json_slice type = json_scan_member(cell.text, "cell_type");
        AUTO_BUFFER buffer code = {0};
        if (json_slice_is(type, "markdown") || json_slice_is(type, "raw"))
            continue;
        if (!json_slice_is(type, "code"))
            return error_set(err, ERR_INVALID,
                             "cell %zu: its cell_type is %.*s, and must be code, markdown or raw",
                             number,
                             SPAN_ARGS(type.text.len ? span_head(type.text, 60) : SPAN("missing")));
        if (!read_source(cell.text, &code))
            return error_set(err, ERR_INVALID, "cell %zu: its source is missing, or is not text",
                             number);
    }
    return true;
}

static bool has_tag(span cell, const char *wanted)
{
    json_slice tags = json_scan_member(json_scan_member(cell, "metadata").text, "tags");
    json_scan list = json_scan_begin(tags.text);
    json_slice tag;
    for (bool is_list = json_scan_enter(&list, '['); is_list && next_value(&list, &tag);) {
        if (json_slice_is(tag, wanted))
            return true;
    }
    return false;
}

notebook *notebook_parse(span text, error *err)
{
    if (!check_format(text, err) || !check_cells(text, err))
        return NULL;
    notebook *book = xalloc(sizeof *book);
    buffer_add(&book->text, text);
    text = buffer_span(&book->text);

    span metadata = json_scan_member(text, "metadata").text;
    span kernelspec = json_scan_member(metadata, "kernelspec").text;
    span language_info = json_scan_member(metadata, "language_info").text;
    json_slice_decode(json_scan_member(kernelspec, "language"), &book->language);
    if (book->language.len == 0)
        json_slice_decode(json_scan_member(language_info, "name"), &book->language);
    buffer_string(&book->language);

    json_slice cell;
    for (json_scan cells = scan_cells(text); next_value(&cells, &cell);)
        book->cell_count++;
    notebook_cell *next = book->cells = xalloc((book->cell_count + 1) * sizeof *book->cells);
    for (json_scan cells = scan_cells(text); next_value(&cells, &cell); next++) {
        next->text = cell.text;
        next->is_code = json_slice_is(json_scan_member(cell.text, "cell_type"), "code") &&
                        !has_tag(cell.text, "skip-execution");
    }
    return book;
}

void notebook_release(notebook **book)
{
    if (!*book)
        return;
    buffer_release(&(*book)->text);
    buffer_release(&(*book)->language);
    buffer_release(&(*book)->export);
    free((*book)->cells);
    free(TAKE(*book));
}

const char *notebook_language(const notebook *book)
{
    return book->language.len ? book->language.data : NULL;
}

/* The export has the outputs as Jupyter sent them, in order, under each execution's id. */
static bool fetch_outputs(notebook *book, const cell_runner *runner, const char *context_id,
                          error *err)
{
    AUTO_FREE char *path = xasprintf("/contexts/%s/notebook", context_id);
    buffer_clear(&book->export);
    client_request request = {
        "GET", path, runner->sandbox, .on_data = client_collect, .data = &book->export,
    };
    if (!client_send(runner->bridge, &request, err))
        return error_wrap(err, "fetch the outputs");

    json_scan exported = scan_cells(buffer_span(&book->export));
    json_slice candidate;
    for (size_t i = 0; i <= book->cell_count; i++) {
        notebook_cell *cell = &book->cells[i];
        cell->executed = (span){0};
        while (cell->execution_id[0] && !cell->executed.data) {
            if (!next_value(&exported, &candidate))
                return error_set(err, ERR_TOO_LARGE,
                                 "the sandbox no longer holds the output of cell %zu", i + 1);
            if (json_slice_is(json_scan_member(candidate.text, "id"), cell->execution_id))
                cell->executed = candidate.text;
        }
    }
    return true;
}

static bool shows_widgets(const notebook *book)
{
    bool found = false;
    for (size_t i = 0; i < book->cell_count && !found; i++) {
        span outputs = json_scan_member(book->cells[i].executed, "outputs").text;
        json_scan list = json_scan_begin(outputs);
        json_slice output;
        for (bool is_list = json_scan_enter(&list, '['); is_list && next_value(&list, &output);)
            found |=
                json_scan_member(json_scan_member(output.text, "data").text, WIDGET_VIEW).text.len >
                0;
    }
    return found;
}

static bool ignore_event(void *data, span event, error *err)
{
    (void)data, (void)event, (void)err;
    return true;
}

/* An output only names its widget. What that holds is in the kernel, and a viewer needs it. */
static bool fetch_widget_state(notebook *book, const cell_runner *runner, error *err)
{
    cell_runner quiet = *runner;
    quiet.on_event = ignore_event;
    cell_outcome outcome;
    if (!cell_run(&quiet, SPAN(SHOW_WIDGET_STATE), &outcome, err))
        return error_wrap(err, "fetch the widgets' state");
    memcpy(book->cells[book->cell_count].execution_id, outcome.execution_id, ID_UUID_SIZE);
    return fetch_outputs(book, runner, outcome.context_id, err);
}

bool notebook_run(notebook *book, const cell_runner *runner, bool *succeeded, error *err)
{
    cell_outcome outcome = {0};
    *succeeded = true;
    for (size_t i = 0; i < book->cell_count && *succeeded; i++) {
        notebook_cell *cell = &book->cells[i];
        AUTO_BUFFER buffer code = {0};
        read_source(cell->text, &code);
        if (!cell->is_code || strspn(buffer_string(&code), " \t\r\n") == code.len)
            continue;
        if (!cell_run(runner, buffer_span(&code), &outcome, err))
            return error_wrap(err, "cell %zu", i + 1);
        memcpy(cell->execution_id, outcome.execution_id, sizeof cell->execution_id);
        *succeeded = outcome.succeeded || has_tag(cell->text, "raises-exception");
    }
    if (outcome.context_id[0] && !fetch_outputs(book, runner, outcome.context_id, err))
        return false;
    bool is_python = !runner->language || strcasecmp(runner->language, "python") == 0;
    return !is_python || !shows_widgets(book) || fetch_widget_state(book, runner, err);
}

/* Appends an object's members but those named, each on a line of its own and with its comma. */
static void copy_members(buffer *out, span object, const char *indent, const char *const *left_out)
{
    json_scan scan = json_scan_begin(object);
    json_slice key, value;
    json_scan_enter(&scan, '{');
    while (json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value)) {
        const char *const *name = left_out;
        while (*name && !json_slice_is(key, *name))
            name++;
        if (!*name)
            buffer_printf(out, "%s%.*s: %.*s,\n", indent, SPAN_ARGS(key.text),
                          SPAN_ARGS(value.text));
    }
}

static span executed_member(const notebook_cell *cell, const char *name, const char *if_unrun)
{
    json_slice value = json_scan_member(cell->executed, name);
    return value.text.data ? value.text : span_of(if_unrun);
}

static void write_cell(buffer *out, const notebook_cell *cell)
{
    if (!cell->is_code) {
        buffer_add(out, cell->text);
        return;
    }
    buffer_add_text(out, "{\n");
    copy_members(out, cell->text, "   ", (const char *[]){"execution_count", "outputs", NULL});
    buffer_add_text(out, "   \"execution_count\": ");
    buffer_add(out, executed_member(cell, "execution_count", "null"));
    buffer_add_text(out, ",\n   \"outputs\": ");
    buffer_add(out, executed_member(cell, "outputs", "[]"));
    buffer_add_text(out, "\n  }");
}

static span widget_state(const notebook *book)
{
    json_scan list =
        json_scan_begin(executed_member(&book->cells[book->cell_count], "outputs", "[]"));
    json_scan_enter(&list, '[');
    span state = {0};
    for (json_slice output; state.len == 0 && next_value(&list, &output);)
        state = json_scan_member(json_scan_member(output.text, "data").text, WIDGET_STATE).text;
    return state;
}

static void write_metadata(const notebook *book, span state, buffer *out)
{
    buffer_add_text(out, " \"metadata\": {\n");
    copy_members(out, json_scan_member(buffer_span(&book->text), "metadata").text, "  ",
                 (const char *[]){"widgets", NULL});
    buffer_add_text(out, "  \"widgets\": {\"" WIDGET_STATE "\": ");
    buffer_add(out, state);
    buffer_add_text(out, "}\n },\n");
}

void notebook_write(const notebook *book, buffer *out)
{
    buffer_add_text(out, "{\n");
    span state = widget_state(book);
    copy_members(out, buffer_span(&book->text), " ",
                 (const char *[]){"cells", state.len ? "metadata" : NULL, NULL});
    if (state.len)
        write_metadata(book, state, out);
    buffer_add_text(out, " \"cells\": [");
    for (size_t i = 0; i < book->cell_count; i++) {
        buffer_add_text(out, i ? ",\n  " : "\n  ");
        write_cell(out, &book->cells[i]);
    }
    buffer_add_text(out, "\n ]\n}\n");
}
