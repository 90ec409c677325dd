/* cellbridge-archive reads and writes sandboxes' files for the monitor, without host privilege.
 *
 * Its stream is the difference between two trees: a pax archive in depth-first order, in which each
 * folder precedes what it holds. Paths start with "./", and ids are those seen inside a sandbox.
 * Two kinds of character device stand for what pax lacks; no other device may appear.
 *
 * It answers one call (ipc/frame.h) on ARCHIVE_FD_CALL, and exits. */
#pragma once

#define ARCHIVE_PROGRAM "cellbridge-archive"

enum { ARCHIVE_MINOR_DELETION = 0, ARCHIVE_MINOR_SOCKET = 1 };

enum {
    ARCHIVE_MAX_DEPTH = 500,
    /* The end of every stream, and the whole of one with no entry. */
    ARCHIVE_END_BYTES = 1024,
    /* What each entry counts for at least, so that a bound on bytes bounds inodes too. */
    ARCHIVE_ENTRY_BYTES = 4096,
};

enum {
    ARCHIVE_FD_CALL = 3,
    ARCHIVE_FD_EMPTY_ROOT,
    ARCHIVE_FD_TREE,
    ARCHIVE_FD_STREAM,
    ARCHIVE_FD_SECOND,
    ARCHIVE_FD_COUNT,
};

/* {files_only} -> {}: writes how the tree differs from the second one. */
#define ARCHIVE_PACK "pack"
/* {max_bytes, has_one_id} -> {}: applies the stream to the tree. Its hard links alone go to the
 * second descriptor, as another stream. */
#define ARCHIVE_UNPACK "unpack"
