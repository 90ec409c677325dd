#include "render/ending_text.h"

#include "ipc/event.h"

#include <inttypes.h>

enum { MAX_LOSSES_NAMED = 12 };

/* From each row of a list: its field, or else its fallback. */
static json_t *names_in(span list, const char *field, const char *fallback, size_t most,
                        size_t *total)
{
    json_t *names = json_array();
    json_scan rows = json_scan_begin(list);
    json_slice row;
    *total = 0;
    for (json_scan_enter(&rows, '['); json_scan_next_item(&rows) && json_scan_value(&rows, &row);) {
        AUTO_BUFFER buffer name = {0};
        if (++*total <= most &&
            (event_string(row.text, field, &name) || event_string(row.text, fallback, &name)))
            json_array_append_new(names, json_from_text(buffer_span(&name)));
    }
    return names;
}

json_t *ending_files(span event, size_t most, size_t *total)
{
    return names_in(json_scan_member(event, "files").text, "path", "path", most, total);
}

void ending_text_list(const json_t *names, size_t total, buffer *out)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        buffer_printf(out, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(names, i)));
    if (total > json_array_size(names))
        buffer_printf(out, ", and %zu more", total - json_array_size(names));
}

void ending_text_variables(span event, buffer *out)
{
    AUTO_BUFFER buffer notice = {0};
    if (event_string(event, "notice", &notice)) {
        buffer_printf(out, "[Before this cell: %s]\n", buffer_string(&notice));
        return;
    }
    json_slice variables = json_scan_member(event, "variables");
    if (json_slice_is(variables, "lost"))
        buffer_add_text(out, "[all variables were lost]\n");
    if (!json_slice_is(variables, "restored"))
        return;
    buffer_printf(out, "[variables went back to after cell %" PRId64 "]\n",
                  json_slice_integer(json_scan_member(event, "restored_to"), 0));
    size_t listed;
    AUTO_JSON json_t *losses = names_in(json_scan_member(event, "not_kept").text, "name", "reason",
                                        MAX_LOSSES_NAMED, &listed);
    if (listed == 0)
        return;
    buffer_add_text(out, "[not kept: ");
    int64_t total = json_slice_integer(json_scan_member(event, "not_kept_total"), 0);
    ending_text_list(losses, total > 0 ? (size_t)total : listed, out);
    buffer_add_text(out, "]\n");
}
