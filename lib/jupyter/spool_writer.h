/* The kernel's side of the spool (spool.h). Whatever a call has put there is recovered after a
 * SIGKILL at any later instruction. Not thread-safe.
 *
 * Calls that add a record wait while there is no room. */
#pragma once

#include "jupyter/message.h"

enum { SPOOL_TEXT_MAX_LEN = 64 * 1024 };

typedef struct spool_writer spool_writer;

/* Takes the spool that a supervisor made. With -1 it makes one that nobody reads, which never
 * waits and numbers every message 0. A forked child does not inherit the mapping. */
spool_writer *spool_writer_new(int fd, error *err);
void spool_writer_free(spool_writer *w);

/* For an owner that holds numbered messages back: it must send them before any wait. */
void spool_writer_before_waiting(spool_writer *w, void (*send_all)(void *data), void *data);

/* Stores a message and returns its sequence number. One that is large, or has buffers, is only
 * numbered, and *stored is false: once it is sent, call spool_writer_await. */
uint64_t spool_writer_add(spool_writer *w, const char *type, const message_parts *parts,
                          bool *stored);

/* Waits until every numbered message is acknowledged. */
void spool_writer_await(spool_writer *w);

/* Starts a record of stream text. Nothing else can be added until it is closed. */
void spool_writer_open_text(spool_writer *w, const char *stream, span parent);

/* The text of the open record. */
span spool_writer_text(const spool_writer *w);

/* Both add what fits in SPOOL_TEXT_MAX_LEN, and return how many bytes that was. The second never
 * blocks, and at no moment is a byte in neither the pipe nor the spool. */
size_t spool_writer_add_text(spool_writer *w, span text);
size_t spool_writer_add_from_pipe(spool_writer *w, int pipe_fd, size_t max_len);

/* Closes the record with its first `len` bytes, which stay readable until the next record is
 * added, and returns its sequence number. With 0 the record is dropped. */
uint64_t spool_writer_close_text(spool_writer *w, size_t len);
