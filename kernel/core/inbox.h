/* The requests that wait for one subshell, oldest first. Not thread-safe. */
#pragma once

#include "jupyter/message.h"

#include <sys/queue.h>

typedef struct {
    TAILQ_HEAD(, inbox_entry) entries;
    size_t count;
    size_t bytes;
} inbox;

void inbox_init(inbox *box);
void inbox_clear(inbox *box);

void inbox_add(inbox *box, message **request);

/* The oldest request, or NULL. `is_aborted` says whether inbox_abort has marked it. */
message *inbox_take(inbox *box, bool *is_aborted);
/* The oldest comm message, wherever it stands. */
message *inbox_take_comm(inbox *box);

/* Marks all that wait now. */
void inbox_abort(inbox *box);
