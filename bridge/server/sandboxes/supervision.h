/* Starting, watching and ending a sandbox's supervisor. All but the first two are
 * operation steps. */
#pragma once

#include "server/sandboxes/operation.h"

/* How long a supervisor may take over a call that includes a checkpoint. */
enum { SUPERVISION_CHECKPOINT_TIMEOUT_MS = 5 * 60 * 1000 };

/* Finds the supervisor that serves the sandbox's folder, and from then on notices its end. If it is
 * not frozen or thawed as the sandbox's state says, that is put right. */
bool supervision_attach(sandbox *s, error *err);

/* For one that an earlier server started, once attached. */
void supervision_take_over(sandbox *s);

/* Starts a supervisor and attaches to it. The sandbox must have a place, and a folder that is free
 * of leftovers. */
void supervision_launch(operation *op);

/* These do nothing without a supervisor. Freezing takes a checkpoint first. For copying, that is
 * verified and must succeed, unless the copy drops its memory or keeps all of it. */
void supervision_freeze(operation *op);
void supervision_thaw(operation *op);

/* The steps that freeze for copying. A paused sandbox runs for a moment if it has more to save. */
#define SUPERVISION_FREEZE_FOR_COPYING                                                             \
    supervision_freeze_for_copying, supervision_thaw_if_unsaved, supervision_freeze_again,         \
        supervision_save_memory
void supervision_freeze_for_copying(operation *op);
void supervision_thaw_if_unsaved(operation *op);
void supervision_freeze_again(operation *op);

/* For a frozen sandbox, if the operation is exact. Afterwards it is to be stopped, or else
 * supervision_match_state must follow. */
void supervision_save_memory(operation *op);

/* Has a running sandbox trust the bridge's authority, if it has header rules. */
void supervision_trust(operation *op);
/* The same, if it is its team's policy that needs the certificate. It never fails. */
void supervision_trust_for_team(operation *op);

/* Freezes or thaws, as the sandbox's state says. */
void supervision_match_state(operation *op);

/* Stores the sandbox as paused if it has a supervisor, and else as hibernated. */
void supervision_note_sleep(operation *op);

/* Before a call after which the supervisor may exit. */
void supervision_expect_exit(operation *op);

/* Asks the supervisor, if there is one, to stop. Never fails: supervision_clear follows. */
void supervision_stop(operation *op);

/* Waits for a supervisor whose exit is expected, kills it if it lingers, and removes whatever it
 * or an earlier one left running. */
void supervision_clear(operation *op);
