#include "supervisor/context/account.h"

#include "base/utf8.h"

#include <inttypes.h>

enum { MAX_NOT_KEPT = 1000, MAX_TEXT_BYTES = 400, NAMES_IN_WORDS = 50 };

json_t *account_of_loss(const char *reason)
{
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, "The context's variables are lost: %s. Files were kept.", reason);
    return json_pack("{so}", "text", json_from_text(buffer_span(&text)));
}

json_t *account_of_rollback(int64_t restored_to, json_t *not_kept)
{
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text,
                  "The context's variables went back to the checkpoint taken after cell %" PRId64
                  ". Files were kept.",
                  restored_to);
    size_t count = json_array_size(not_kept);
    for (size_t i = 0; i < count && i < NAMES_IN_WORDS; i++) {
        const json_t *row = json_array_get(not_kept, i);
        buffer_printf(&text, "%s%s (%s)", i == 0 ? " Not kept: " : ", ",
                      json_get_string(row, "name"), json_get_string(row, "reason"));
    }
    if (count > NAMES_IN_WORDS)
        buffer_printf(&text, ", and %zu more", count - NAMES_IN_WORDS);
    buffer_add_text(&text, count > 0 ? "." : "");
    return json_pack("{so sI sO}", "text", json_from_text(buffer_span(&text)), "restored_to",
                     (json_int_t)restored_to, "not_kept", not_kept);
}

void account_tell(const json_t *account, buffer *text, ending *end)
{
    const char *words = json_get_string(account, "text");
    buffer_printf(text, " %s", words ? words : "");
    end->restored_to = json_get_integer(account, "restored_to", -1);
    end->variables = end->restored_to >= 0 ? VARIABLES_RESTORED : VARIABLES_LOST;
    end->not_kept = json_object_get(account, "not_kept");
}

json_t *account_read_text(span object, const char *name)
{
    AUTO_BUFFER buffer decoded = {0};
    json_slice_decode(json_scan_member(object, name), &decoded);
    span text = span_head(span_of(buffer_string(&decoded)), MAX_TEXT_BYTES);
    return json_from_text(span_head(text, utf8_whole_len(text)));
}

json_t *account_read_not_kept(span content)
{
    json_t *rows = json_array();
    json_scan scan = json_scan_begin(json_scan_member(content, "not_kept").text);
    if (!json_scan_enter(&scan, '['))
        return rows;
    json_slice row;
    while (json_array_size(rows) < MAX_NOT_KEPT && json_scan_next_item(&scan) &&
           json_scan_value(&scan, &row))
        json_array_append_new(rows,
                              json_pack("{so so}", "name", account_read_text(row.text, "name"),
                                        "reason", account_read_text(row.text, "reason")));
    return rows;
}
