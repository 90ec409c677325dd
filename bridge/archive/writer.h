/* Writes a stream (protocol/archive.h). A folder is written only if something in it is. */
#pragma once

#include "archive/entry.h"

typedef struct writer writer;

#define AUTO_WRITER AUTO(writer_release)

writer *writer_new(int stream, error *err);

/* Without writer_finish, the stream lacks its end, and so no reader takes it for whole. */
void writer_release(writer **w);
MUST_CHECK bool writer_finish(writer *w, error *err);

/* The folder is borrowed until it is left. */
void writer_enter(writer *w, archive_entry *folder);
void writer_leave(writer *w);

/* Writes the folders that were entered. */
MUST_CHECK bool writer_add_folders(writer *w, error *err);

/* The same, then the entry, and then the content of fd if the entry has a size. */
MUST_CHECK bool writer_add(writer *w, archive_entry *e, int fd, error *err);
