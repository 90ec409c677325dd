/* Puts all of a kernel's output in one order: text, captured bytes and other messages.
 *
 * Whatever is added first takes in what the pipes hold, and pending text goes out before any other
 * message. Every function may be called from any thread, and none needs the interpreter. */
#pragma once

#include "core/capture.h"
#include "core/publisher.h"

typedef struct output output;

/* The publisher's channel and the capture must outlive it. Takes spool_fd, which may be -1. */
output *output_new(const publisher *iopub, const capture *pipes, int spool_fd, error *err);
void output_free(output *o);

/* Output that names no parent, as all from the pipes, answers the parent subshell's latest cell.
 * Both send what is pending, though an agent's may stay held until the next status. */
void output_begin_cell(output *o, span header, bool is_for_agent);
void output_end_cell(output *o);

/* While no such cell runs, another request may take that output, until it gives it back.
 * Giving back also sends what is pending. */
void output_borrow(output *o, span header);
void output_give_back(output *o, span header);

/* Appends the header that such output answers now. */
void output_get_parent(output *o, buffer *header);

/* `parent` may be empty. An agent is sent the first few prints of a cell at once, one by one. */
void output_write(output *o, span parent, stream_kind stream, span text, bool ends_print);

/* A wish: after the first few of a cell, text waits for the timer. */
void output_flush(output *o);

/* Sends everything written so far, even half a character. */
void output_settle(output *o);

/* While holding, small messages wait for the timer or output_settle. Only for a bridged kernel,
 * whose spool keeps them through a crash. */
void output_hold(output *o, bool holding);

void output_publish(output *o, const char *type, const message_parts *parts);

/* Not ordered against text: settle first where that matters. */
void output_status(output *o, span parent, const char *state);

/* Call output_service whenever one of these is readable. */
enum { OUTPUT_FD_COUNT = 3 };
void output_get_fds(const output *o, int fds[OUTPUT_FD_COUNT]);
void output_service(output *o);
