/* An export as a hostile caller would send it: as a manifest, and as what follows one. */
#include "base/file.h"
#include "protocol/export_file.h"

#include <assert.h>
#include <sys/mman.h>

enum { MAX_PIECES = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span bytes = {(const char *)data, size};
    json_decref(export_parse_manifest(bytes, NULL));

    AUTO_FD int fd = memfd_create("export", MFD_CLOEXEC);
    if (!file_write_all(fd, bytes, NULL) || lseek(fd, 0, SEEK_SET) < 0)
        abort();
    AUTO_EXPORT_READER export_reader *reader = export_reader_new(fd);
    export_piece piece;
    for (int i = 0; i < MAX_PIECES && export_read_piece(reader, &piece, NULL); i++)
        assert(strlen(piece.part) + piece.bytes.len < 2 * EXPORT_PIECE_BYTES);
    return 0;
}
