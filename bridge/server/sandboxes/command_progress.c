#include "server/sandboxes/command_progress.h"

#include "base/json_scan.h"

bool command_progress_note(command_progress *progress, const frame *f)
{
    if (f->kind == FRAME_DATA) {
        if (f->payload.len == sizeof progress->next_position)
            memcpy(&progress->next_position, f->payload.data, f->payload.len);
        return false;
    }
    progress->position = progress->next_position;
    progress->has_ended = span_starts_with(f->payload, "{\"event\":{\"end\"");
    if (!span_starts_with(f->payload, "{\"event\":{\"start\""))
        return true;
    span start = json_scan_member(json_scan_member(f->payload, "event").text, "start").text;
    return TAKE_VALUE(progress->pid, json_slice_integer(json_scan_member(start, "pid"), 0)) == 0;
}

json_t *command_progress_opening(const command_progress *progress)
{
    return json_pack("{s:s,s:b,s:I}", "op", "process.Process/Connect", "resumable", true,
                     "resumes_at", (json_int_t)progress->position);
}

void command_progress_send_message(const command_progress *progress, peer *init)
{
    AUTO_JSON json_t *message = json_pack("{s:{s:I}}", "process", "pid", (json_int_t)progress->pid);
    peer_send_json(init, FRAME_DATA, message);
}

void command_progress_leave(const command_progress *progress, peer *init)
{
    if (progress->is_resumable && init)
        peer_send_json(init, FRAME_END, NULL);
}
