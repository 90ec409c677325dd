/* The readers of one command's output, each a connection that gets E2B's process events.
 *
 * The slowest reader sets the pace, so none loses anything. One that stalls while another waits is
 * left behind, and if it falls too far it is dismissed with an error. Output that comes while there
 * is no reader is kept, up to a limit, for the next one. A sleep cuts every connection, so for a
 * resumable reader what may still be on its way is kept too. No function blocks; one thread uses
 * it. */
#pragma once

#include "base/error.h"
#include "init/commands/history.h"

#include <poll.h>
#include <stdint.h>
#include <sys/types.h>

enum { AUDIENCE_MAX_READERS = 32 };

typedef struct audience audience;

audience *audience_new(pid_t pid);
void audience_free(audience *a);

typedef struct {
    int socket;
    int64_t deadline_ms; /* when its stream ends with an error, if it has not ended yet */
    bool is_resumable;   /* see protocol/init.h */
    bool resumes;
    int64_t position; /* where, if it resumes */
} audience_ticket;

/* Owns the socket. */
void audience_admit(audience *a, audience_ticket ticket);

/* Always takes all the bytes: call it only while audience_has_room. */
void audience_publish(audience *a, output_channel channel, span bytes);

/* Ends the stream of every reader, present and future. */
void audience_publish_end(audience *a, int wait_status);

/* Sets *recheck_ms to when something is next due that no descriptor will announce. */
bool audience_has_room(const audience *a, int64_t *recheck_ms);

/* Moves the readers' deadlines. */
void audience_postpone(audience *a, int64_t by_ms);

bool audience_is_empty(const audience *a);

/* Whether some of the command's output, or its end, has been sent to nobody. */
bool audience_has_news(const audience *a);

/* Fills up to AUDIENCE_MAX_READERS entries for poll, and returns how many. */
size_t audience_watch(const audience *a, struct pollfd *watched);

/* Notes who has left, given those entries after poll. No reader may have been admitted since. */
void audience_note_departures(audience *a, const struct pollfd *watched);

/* Writes what each reader will take, and closes those that are done. */
void audience_flush(audience *a);
