/* The file that an export makes, as docs/internals/formats.md describes it: a manifest, then named
 * parts, each cut into pieces. What is read is hostile. Everything blocks, and uses a fixed amount
 * of memory.
 */
#pragma once

#include "base/json.h"

#define EXPORT_CONTENT_TYPE "application/zstd"

/* Besides these, a part may be named for a file in the sandbox's folder. */
#define EXPORT_PART_TEMPLATE "template.tar"
#define EXPORT_PART_FILES "files.tar"
#define EXPORT_PART_END "end"

enum { EXPORT_FORMAT = 1, EXPORT_PIECE_BYTES = MIB };

/* Adds "format" to the manifest. */
MUST_CHECK bool export_write_manifest(int fd, json_t *manifest, error *err);

/* One piece, of at most EXPORT_PIECE_BYTES, of any part but the files. */
MUST_CHECK bool export_write_piece(int fd, const char *part, span bytes, error *err);

/* Those two, appended to a buffer. The files too may be cut into such pieces. */
MUST_CHECK bool export_encode_manifest(buffer *out, json_t *manifest, error *err);
MUST_CHECK bool export_encode_piece(buffer *out, const char *part, span bytes, error *err);

/* The whole of EXPORT_PART_FILES: all that can be read from tar_fd. */
MUST_CHECK bool export_write_files(int fd, int tar_fd, error *err);

/* How many bytes export_parse_manifest needs, as far as these first ones tell. */
size_t export_manifest_len(span start);
json_t *export_parse_manifest(span start, error *err);

typedef struct export_reader export_reader;

/* It borrows fd. */
export_reader *export_reader_new(int fd);
void export_reader_release(export_reader **r);

#define AUTO_EXPORT_READER AUTO(export_reader_release)

json_t *export_read_manifest(export_reader *r, error *err);

/* Valid until the next is read. A piece of the files is checked only with the last of them. */
typedef struct {
    const char *part;
    span bytes;
} export_piece;

/* The last piece is that of EXPORT_PART_END. */
MUST_CHECK bool export_read_piece(export_reader *r, export_piece *piece, error *err);

/* Adds it to the file beneath `folder` that its part names. The caller has checked that name. */
MUST_CHECK bool export_append_piece(int folder, const export_piece *piece, error *err);
