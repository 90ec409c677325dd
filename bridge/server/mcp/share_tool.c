/* The share_file tool. */
#include "base/clock.h"
#include "ipc/event.h"
#include "server/mcp/tool_call.h"

#include <time.h>

#define LIFETIME "expires_in_seconds"

enum { DEFAULT_LIFETIME_S = 24 * 60 * 60, MAX_LIFETIME_S = 7 * DEFAULT_LIFETIME_S };

static void add_link(tool_call *call, const char *path)
{
    time_t expiry_s =
        clock_epoch_ms() / 1000 + json_get_integer(call->arguments, LIFETIME, DEFAULT_LIFETIME_S);
    char date[sizeof "2000-01-01 00:00:00"];
    strftime(date, sizeof date, "%F %T", gmtime_r(&expiry_s, &(struct tm){0}));

    AUTO_BUFFER buffer text = {0};
    call->transport->add_link(call->data, call->sandbox, path, expiry_s, &text);
    buffer_printf(&text, "\nAnyone with this link can download the file until %s UTC.\n", date);
    rendering_add_verbatim(call->output, buffer_span(&text));
    call->shared_file = json_pack("[o]", json_from_text(span_of(path)));
}

static void on_found(tool_call *call, const frame *f)
{
    span entry = json_scan_member(f->payload, "entry").text;
    AUTO_BUFFER buffer path = {0};
    if (json_slice_is(json_scan_member(entry, "type"), "FILE_TYPE_DIRECTORY") ||
        !event_string(entry, "path", &path)) {
        error err;
        error_format(&err, ERR_INVALID, "that is a folder: zip it, and share the archive");
        tool_call_fail(call, &err);
        return;
    }
    add_link(call, buffer_string(&path));
    tool_call_finish(call);
}

static void start_sharing(tool_call *call)
{
    static const tool_step finding = {SANDBOX_INIT, .on_end = on_found};
    tool_call_ask_init(
        call, &finding, "filesystem.Filesystem/Stat",
        json_pack("{s:o}", "path", json_from_text(tool_call_text(call, "path", ""))));
}

const tool share_file_tool = {
    .name = "share_file",
    .description = "Hand a file in the sandbox to the user, such as a report or a spreadsheet. "
                   "Returns a download link that expires; give it to them exactly as it is.",
    .parameters =
        (const tool_parameter[]){
            {"path", TOOL_PATH_HELP, .is_required = true},
            {LIFETIME, "How long the link works. Default one day.", .minimum = 1,
             .maximum = MAX_LIFETIME_S},
            {0},
        },
    .start = start_sharing,
};
