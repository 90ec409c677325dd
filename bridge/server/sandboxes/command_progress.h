/* How far a caller has followed a command, so that it can go on there after the sandbox has slept.
 * See "resumable" in protocol/init.h. */
#pragma once

#include "ipc/peer.h"

typedef struct {
    bool is_resumable;
    int64_t pid;
    int64_t position;
    int64_t next_position; /* once the next event has come */
    bool has_ended;
} command_progress;

/* Takes each FRAME_JSON and FRAME_DATA. True for an event that the caller has not had. */
bool command_progress_note(command_progress *progress, const frame *f);

/* The opening frame of the call that follows the command again, and then its message. */
json_t *command_progress_opening(const command_progress *progress);
void command_progress_send_message(const command_progress *progress, peer *init);

/* Tells init, which may be NULL, that it need keep nothing more for this caller. */
void command_progress_leave(const command_progress *progress, peer *init);
