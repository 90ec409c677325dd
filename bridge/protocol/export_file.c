/* The files are one ordinary zstd frame. All else is in skippable frames, which zstd passes over,
 * so that tar can list an export. */
#include "protocol/export_file.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"

#include <endian.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

enum {
    MANIFEST_MAGIC = ZSTD_MAGIC_SKIPPABLE_START + 0xC,
    PIECE_MAGIC = ZSTD_MAGIC_SKIPPABLE_START + 0xB,
    WORD_LEN = 4,
    HEADER_LEN = 2 * WORD_LEN,
    MAX_MANIFEST_LEN = 4 * MIB,
    MAX_PIECE_LEN = EXPORT_PIECE_BYTES + KIB, /* with its name */
    MAX_WINDOW_LOG = 23,
    STREAM_BYTES = 128 * KIB,
};

struct export_reader {
    int fd;
    ZSTD_DCtx *zstd;
    buffer input;
    bool is_in_files;
    char output[MAX_PIECE_LEN];
};

static void add_word(buffer *out, size_t value)
{
    uint32_t word = htole32((uint32_t)value);
    buffer_append(out, &word, sizeof word);
}

/* 0 past the end. */
static size_t word_at(span bytes, size_t offset)
{
    uint32_t word = 0;
    if (offset + sizeof word <= bytes.len)
        memcpy(&word, bytes.data + offset, sizeof word);
    return le32toh(word);
}

static size_t checksum(span bytes)
{
    return crc32_z(0, (const Bytef *)bytes.data, bytes.len);
}

/* A file may not take its disk's reserve. */
static bool put(int fd, span bytes, error *err)
{
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return (!is_file || disk_check_room(fd, bytes.len, err)) && file_write_all(fd, bytes, err);
}

static void add_skippable(buffer *out, uint32_t magic, span payload)
{
    add_word(out, magic);
    add_word(out, payload.len);
    buffer_add(out, payload);
}

bool export_encode_manifest(buffer *out, json_t *manifest, error *err)
{
    AUTO_BUFFER buffer payload = {0};
    json_object_set_new(manifest, "format", json_integer(EXPORT_FORMAT));
    json_write(&payload, manifest);
    add_word(&payload, checksum(buffer_span(&payload)));
    /* What no import would take is better refused now. */
    AUTO_JSON json_t *again = payload.len > MAX_MANIFEST_LEN
                                  ? NULL
                                  : json_parse((span){payload.data, payload.len - WORD_LEN}, NULL);
    if (!again)
        return error_set(err, ERR_TOO_LARGE, "the settings and losses are too many for an archive");
    add_skippable(out, MANIFEST_MAGIC, buffer_span(&payload));
    return true;
}

bool export_write_manifest(int fd, json_t *manifest, error *err)
{
    AUTO_BUFFER buffer frame = {0};
    return export_encode_manifest(&frame, manifest, err) && put(fd, buffer_span(&frame), err);
}

static void compressor_free(ZSTD_CCtx **zstd)
{
    ZSTD_freeCCtx(*zstd);
}

static ZSTD_CCtx *compressor_new(void)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (!zstd)
        abort();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    return zstd;
}

static bool check_compressed(size_t outcome, error *err)
{
    return !ZSTD_isError(outcome) ||
           error_set(err, ERR_INTERNAL, "compress: %s", ZSTD_getErrorName(outcome));
}

bool export_encode_piece(buffer *out, const char *part, span bytes, error *err)
{
    bool is_files = strcmp(part, EXPORT_PART_FILES) == 0;
    AUTO_BUFFER buffer plain = {0};
    if (!is_files)
        buffer_append(&plain, part, strlen(part) + 1);
    buffer_add(&plain, bytes);
    size_t room = ZSTD_compressBound(plain.len);
    AUTO_FREE char *packed = xrealloc(NULL, room);
    AUTO(compressor_free) ZSTD_CCtx *zstd = compressor_new();
    size_t len = ZSTD_compress2(zstd, packed, room, plain.data, plain.len);
    if (!check_compressed(len, err))
        return false;
    if (is_files)
        buffer_append(out, packed, len);
    else
        add_skippable(out, PIECE_MAGIC, (span){packed, len});
    return true;
}

bool export_write_piece(int fd, const char *part, span bytes, error *err)
{
    AUTO_BUFFER buffer frame = {0};
    return export_encode_piece(&frame, part, bytes, err) && put(fd, buffer_span(&frame), err);
}

bool export_write_files(int fd, int tar_fd, error *err)
{
    AUTO(compressor_free) ZSTD_CCtx *zstd = compressor_new();
    AUTO_FREE char *plain = xalloc(STREAM_BYTES);
    AUTO_FREE char *packed = xalloc(ZSTD_CStreamOutSize());
    ssize_t len;
    do {
        len = TEMP_FAILURE_RETRY(read(tar_fd, plain, STREAM_BYTES));
        if (len < 0)
            return error_errno(err, errno, "read the sandbox's files");
        ZSTD_inBuffer in = {plain, (size_t)len, 0};
        size_t left;
        do {
            ZSTD_outBuffer out = {packed, ZSTD_CStreamOutSize(), 0};
            left = ZSTD_compressStream2(zstd, &out, &in, len ? ZSTD_e_continue : ZSTD_e_end);
            if (!check_compressed(left, err) || !put(fd, (span){packed, out.pos}, err))
                return false;
        } while (len ? in.pos < in.size : left > 0);
    } while (len > 0);
    return true;
}

static bool damaged(const char *how, error *err)
{
    return error_set(err, ERR_INVALID, "the archive is damaged: %s", how);
}

static bool cut_short(error *err)
{
    return error_set(err, ERR_INVALID, "the archive is cut short");
}

size_t export_manifest_len(span start)
{
    size_t len = word_at(start, WORD_LEN);
    return HEADER_LEN + (word_at(start, 0) == MANIFEST_MAGIC && len <= MAX_MANIFEST_LEN ? len : 0);
}

static bool find_manifest(span start, span *text, error *err)
{
    size_t len = word_at(start, WORD_LEN);
    if (word_at(start, 0) != MANIFEST_MAGIC)
        return error_set(err, ERR_INVALID, "this is not an archive from `cellbridge export`");
    if (start.len < export_manifest_len(start))
        return cut_short(err);
    if (len < WORD_LEN || len > MAX_MANIFEST_LEN)
        return damaged("its manifest has an impossible length", err);
    *text = (span){start.data + HEADER_LEN, len - WORD_LEN};
    return checksum(*text) == word_at(start, HEADER_LEN + text->len) ||
           damaged("its manifest does not match its checksum", err);
}

json_t *export_parse_manifest(span start, error *err)
{
    span text;
    AUTO_JSON json_t *manifest =
        find_manifest(start, &text, err) ? json_parse_object(text, err) : NULL;
    int64_t format = json_get_integer(manifest, "format", 0);
    if (!manifest || format == EXPORT_FORMAT)
        return TAKE(manifest);
    error_format(err, ERR_UNSUPPORTED,
                 "the archive is in format %lld, and this cellbridge reads format %d",
                 (long long)format, EXPORT_FORMAT);
    return NULL;
}

export_reader *export_reader_new(int fd)
{
    export_reader *r = xalloc(sizeof *r);
    r->fd = fd;
    r->zstd = ZSTD_createDCtx();
    if (!r->zstd)
        abort();
    ZSTD_DCtx_setParameter(r->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
    return r;
}

void export_reader_release(export_reader **r)
{
    if (!*r)
        return;
    ZSTD_freeDCtx((*r)->zstd);
    buffer_release(&(*r)->input);
    free(TAKE(*r));
}

/* Until there are that many bytes, or the file has ended. */
static bool fill(export_reader *r, size_t wanted, error *err)
{
    for (ssize_t got = 1; got > 0 && r->input.len < wanted; r->input.len += (size_t)got) {
        got =
            TEMP_FAILURE_RETRY(read(r->fd, buffer_reserve(&r->input, STREAM_BYTES), STREAM_BYTES));
        if (got < 0)
            return error_errno(err, errno, "read the archive");
    }
    return true;
}

static bool require(export_reader *r, size_t wanted, error *err)
{
    return fill(r, wanted, err) && (r->input.len >= wanted || cut_short(err));
}

json_t *export_read_manifest(export_reader *r, error *err)
{
    if (!fill(r, HEADER_LEN, err) || !fill(r, export_manifest_len(buffer_span(&r->input)), err))
        return NULL;
    json_t *manifest = export_parse_manifest(buffer_span(&r->input), err);
    if (manifest)
        buffer_consume(&r->input, export_manifest_len(buffer_span(&r->input)));
    return manifest;
}

static bool read_files(export_reader *r, export_piece *piece, error *err)
{
    if (!require(r, 1, err))
        return false;
    ZSTD_inBuffer in = {r->input.data, r->input.len, 0};
    ZSTD_outBuffer out = {r->output, STREAM_BYTES, 0};
    size_t left = ZSTD_decompressStream(r->zstd, &out, &in);
    if (ZSTD_isError(left))
        return damaged(ZSTD_getErrorName(left), err);
    buffer_consume(&r->input, in.pos);
    r->is_in_files = left > 0;
    *piece = (export_piece){EXPORT_PART_FILES, {r->output, out.pos}};
    return true;
}

static bool check_ended(export_reader *r, error *err)
{
    return fill(r, 1, err) && (r->input.len == 0 || damaged("more follows its end", err));
}

bool export_read_piece(export_reader *r, export_piece *piece, error *err)
{
    if (!r->is_in_files && !require(r, HEADER_LEN, err))
        return false;
    size_t magic = word_at(buffer_span(&r->input), 0);
    size_t len = word_at(buffer_span(&r->input), WORD_LEN);
    if (r->is_in_files || magic == ZSTD_MAGICNUMBER)
        return read_files(r, piece, err);
    if (magic != PIECE_MAGIC || len > ZSTD_compressBound(MAX_PIECE_LEN))
        return damaged("a part has no proper header", err);
    if (!require(r, HEADER_LEN + len, err))
        return false;
    size_t plain_len =
        ZSTD_decompressDCtx(r->zstd, r->output, sizeof r->output, r->input.data + HEADER_LEN, len);
    if (ZSTD_isError(plain_len))
        return damaged(ZSTD_getErrorName(plain_len), err);
    buffer_consume(&r->input, HEADER_LEN + len);
    size_t name_len = strnlen(r->output, plain_len);
    if (name_len == plain_len || strcmp(r->output, EXPORT_PART_FILES) == 0)
        return damaged("a part has no proper name", err);
    *piece = (export_piece){r->output, span_after((span){r->output, plain_len}, name_len + 1)};
    return strcmp(piece->part, EXPORT_PART_END) != 0 || check_ended(r, err);
}

bool export_append_piece(int folder, const export_piece *piece, error *err)
{
    if (!disk_check_room(folder, piece->bytes.len, err) ||
        !file_make_parents(folder, piece->part, 0700, err))
        return false;
    AUTO_FD int fd =
        openat(folder, piece->part, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(err, errno, "create %s", piece->part)
                  : file_write_all(fd, piece->bytes, err);
}
