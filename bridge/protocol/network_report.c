#include "protocol/network_report.h"

#include "base/alloc.h"

/* Leaves room to add such numbers up. */
#define AS_COUNT(number) ((json_int_t)((uint64_t)(number) & (INT64_MAX >> 8)))
#define AS_TEXT(array) json_from_text((span){(array), strnlen((array), sizeof(array))})

json_t *network_report_to_json(span bytes)
{
    AUTO_FREE network_report *report = xalloc(sizeof *report);
    memcpy(report, bytes.data, span_head(bytes, sizeof *report).len);
    json_int_t count = AS_COUNT(report->refusal_count);
    json_t *refusals = json_array();
    for (json_int_t i = count > NETWORK_KEPT_REFUSALS ? count - NETWORK_KEPT_REFUSALS : 0;
         i < count; i++) {
        const network_refusal *r = &report->refusals[i % NETWORK_KEPT_REFUSALS];
        json_array_append_new(refusals, json_pack("{sI sI so so si so}", "number", i + 1, "time_us",
                                                  AS_COUNT(r->time_us), "protocol",
                                                  AS_TEXT(r->protocol), "host", AS_TEXT(r->host),
                                                  "port", r->port, "reason", AS_TEXT(r->reason)));
    }
    return json_pack("{sI sI so}", "sent_bytes", AS_COUNT(report->sent_bytes), "refusal_count",
                     count, "refusals", refusals);
}
