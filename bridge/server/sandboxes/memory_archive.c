#include "server/sandboxes/memory_archive.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "protocol/monitor.h"

#define SEAL_PART "memory.seal"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_.-"

enum { MAX_FILES = 16, MAX_NAME_LEN = 64 };

static void start_hash(crypto_generichash_state *hash, const char *key)
{
    crypto_generichash_init(hash, (const unsigned char *)key, strlen(key),
                            crypto_generichash_BYTES);
}

static void hash_piece(crypto_generichash_state *hash, const export_piece *piece)
{
    AUTO_FREE char *head = xasprintf("%s %zu\n", piece->part, piece->bytes.len);
    crypto_generichash_update(hash, (const unsigned char *)head, strlen(head));
    crypto_generichash_update(hash, (const unsigned char *)piece->bytes.data, piece->bytes.len);
}

/* It ends with an empty piece, so that an empty file is there too. */
static bool write_file(int folder, const char *part, crypto_generichash_state *hash, int fd,
                       error *err)
{
    AUTO_FD int file =
        file_open_resolving(folder, part, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
    AUTO_FREE char *bytes = xalloc(EXPORT_PIECE_BYTES);
    ssize_t len;
    do {
        if (file < 0 || (len = TEMP_FAILURE_RETRY(read(file, bytes, EXPORT_PIECE_BYTES))) < 0)
            return error_errno(err, errno, "read %s", part);
        export_piece piece = {part, {bytes, (size_t)len}};
        hash_piece(hash, &piece);
        if (!export_write_piece(fd, part, piece.bytes, err))
            return false;
    } while (len > 0);
    return true;
}

bool memory_archive_write(const char *dir, const char *key, int fd, error *err)
{
    AUTO_FD int folder = file_open_dir(AT_FDCWD, dir, err);
    AUTO_DIR DIR *names =
        folder < 0 ? NULL : dir_adopt(file_open_dir_beneath(folder, SAVED_MEMORY_FOLDER, err));
    if (!names)
        return false;
    crypto_generichash_state hash;
    start_hash(&hash, key);
    for (const char *name; (name = dir_next(names));) {
        AUTO_FREE char *part = xasprintf(SAVED_MEMORY_FOLDER "/%s", name);
        if (!write_file(folder, part, &hash, fd, err))
            return false;
    }
    unsigned char seal[crypto_generichash_BYTES];
    crypto_generichash_final(&hash, seal, sizeof seal);
    return export_write_piece(fd, SEAL_PART, (span){(const char *)seal, sizeof seal}, err);
}

void memory_intake_start(memory_intake *in, const char *key, uint64_t max_bytes)
{
    *in = (memory_intake){.room_bytes = max_bytes};
    start_hash(&in->hash, key);
}

bool memory_intake_wants(const export_piece *piece)
{
    if (!span_starts_with(span_of(piece->part), SAVED_MEMORY_FOLDER "/"))
        return strcmp(piece->part, SEAL_PART) == 0;
    const char *name = piece->part + sizeof SAVED_MEMORY_FOLDER;
    size_t len = strspn(name, NAME_CHARACTERS);
    return len > 0 && len <= MAX_NAME_LEN && !name[len] && *name != '.';
}

static bool matches(const memory_intake *in, span seal)
{
    crypto_generichash_state hash = in->hash;
    unsigned char expected[crypto_generichash_BYTES];
    crypto_generichash_final(&hash, expected, sizeof expected);
    return seal.len == sizeof expected && sodium_memcmp(seal.data, expected, seal.len) == 0;
}

bool memory_intake_add(memory_intake *in, int folder, const export_piece *piece, error *err)
{
    bool is_seal = strcmp(piece->part, SEAL_PART) == 0;
    in->is_sealed = is_seal && matches(in, piece->bytes);
    if (is_seal)
        return true;
    hash_piece(&in->hash, piece);
    in->files += faccessat(folder, piece->part, F_OK, 0) != 0;
    if (piece->bytes.len > in->room_bytes || in->files > MAX_FILES)
        return error_set(err, ERR_TOO_LARGE, "the archive has more memory than its sandbox can");
    in->room_bytes -= piece->bytes.len;
    return export_append_piece(folder, piece, err);
}

bool memory_intake_discard(int folder, error *err)
{
    AUTO_DIR DIR *names = dir_adopt(file_open_dir_beneath(folder, SAVED_MEMORY_FOLDER, err));
    if (!names)
        return false;
    for (const char *name; (name = dir_next(names));)
        unlinkat(dirfd(names), name, 0);
    return unlinkat(folder, SAVED_MEMORY_FOLDER, AT_REMOVEDIR) == 0 ||
           error_errno(err, errno, "remove the archive's memory");
}
