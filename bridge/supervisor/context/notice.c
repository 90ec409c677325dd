#include "supervisor/context/notice.h"

#include "base/utf8.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_NOT_KEPT = 1000, MAX_TEXT_BYTES = 400, NAMES_IN_WORDS = 50 };

json_t *notice_of_loss(const char *reason)
{
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, "The context's variables are lost: %s. Files were kept.", reason);
    return json_pack("{so}", "text", json_from_text(buffer_span(&text)));
}

json_t *notice_of_rollback(span content)
{
    int64_t total;
    json_t *not_kept = notice_read_not_kept(content, &total);
    int64_t restored_to = json_slice_integer(json_scan_member(content, "execution_count"), 0);
    restored_to = MAX(restored_to, 0);
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text,
                  "The context's variables were restored from the checkpoint taken after cell "
                  "%" PRId64 ". State inside libraries, such as connections, threads and caches, "
                  "starts afresh. Files were kept.",
                  restored_to);
    size_t named = MIN(json_array_size(not_kept), NAMES_IN_WORDS);
    for (size_t i = 0; i < named; i++) {
        const json_t *row = json_array_get(not_kept, i);
        buffer_printf(&text, "%s%s (%s)", i == 0 ? " Not kept: " : ", ",
                      json_get_string(row, "name"), json_get_string(row, "reason"));
    }
    if (total > (int64_t)named)
        buffer_printf(&text, ", and %" PRId64 " more", total - (int64_t)named);
    buffer_add_text(&text, total > 0 ? "." : "");
    return json_pack("{so sI so sI}", "text", json_from_text(buffer_span(&text)), "restored_to",
                     (json_int_t)restored_to, "not_kept", not_kept, "not_kept_total",
                     (json_int_t)total);
}

const char *notice_tell(const json_t *notice, ending *end)
{
    end->restored_to = json_get_integer(notice, "restored_to", -1);
    end->variables = end->restored_to >= 0 ? VARIABLES_RESTORED : VARIABLES_LOST;
    end->not_kept = json_object_get(notice, "not_kept");
    end->not_kept_total =
        json_get_integer(notice, "not_kept_total", (int64_t)json_array_size(end->not_kept));
    return json_get_string(notice, "text") ?: "";
}

json_t *notice_read_text(span object, const char *name)
{
    AUTO_BUFFER buffer decoded = {0};
    json_slice_decode(json_scan_member(object, name), &decoded);
    span text = span_head(span_of(buffer_string(&decoded)), MAX_TEXT_BYTES);
    return json_from_text(span_head(text, utf8_whole_len(text)));
}

json_t *notice_read_not_kept(span content, int64_t *total)
{
    json_t *rows = json_array();
    json_scan scan = json_scan_begin(json_scan_member(content, "not_kept").text);
    *total = 0;
    if (!json_scan_enter(&scan, '['))
        return rows;
    json_slice row;
    while (json_array_size(rows) < MAX_NOT_KEPT && json_scan_next_item(&scan) &&
           json_scan_value(&scan, &row))
        json_array_append_new(rows, json_pack("{so so}", "name", notice_read_text(row.text, "name"),
                                              "reason", notice_read_text(row.text, "reason")));
    int64_t claimed = json_slice_integer(json_scan_member(content, "not_kept_total"), 0);
    *total = MAX((int64_t)json_array_size(rows), MIN(claimed, INT32_MAX));
    return rows;
}
