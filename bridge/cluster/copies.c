/* Each chunk is a whole frame of an export, so a copy's chunks in a row are an export again. */
#include "cluster/copies.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "cluster/chunker.h"
#include "cluster/copy_index.h"
#include "protocol/export_file.h"

#include <inttypes.h>

_Static_assert((size_t)CHUNK_MAX_BYTES <= EXPORT_PIECE_BYTES, "a chunk must fit a piece");

typedef struct {
    bucket_object objects[BUCKET_AT_ONCE];
    size_t count;
} batch;

static void batch_clear(batch *b)
{
    bucket_objects_clear(b->objects, TAKE_VALUE(b->count, 0));
}

static bool get_checked(bucket *b, batch *wanted, error *err)
{
    if (!bucket_get(b, wanted->objects, wanted->count, err))
        return false;
    for (size_t i = 0; i < wanted->count; i++) {
        const bucket_object *object = &wanted->objects[i];
        char hash[BUCKET_HASH_SIZE];
        if (strcmp(bucket_hash(buffer_span(&object->bytes), hash), copy_hash(object->key)) != 0)
            return error_set(err, ERR_INTERNAL, "%s in the bucket is damaged", object->key);
    }
    return true;
}

static bool read_index(bucket *b, const char *copy, copy_index *index, error *err)
{
    if (!copy_is_key(copy))
        return error_set(err, ERR_INVALID, "the name of a copy is malformed");
    AUTO(batch_clear) batch wanted = {{{.key = xstrdup(copy)}}, 1};
    return get_checked(b, &wanted, err) &&
           copy_index_parse(buffer_span(&wanted.objects[0].bytes), index, err);
}

typedef struct {
    bucket *bucket;
    char *key_start;
    json_t *known; /* keys, by the hash of what they unpack to */
    copy_index index;
    batch unsent;
    int64_t sent_bytes;
} upload;

static void upload_release(upload *u)
{
    free(u->key_start);
    json_decref(u->known);
    copy_index_release(&u->index);
    batch_clear(&u->unsent);
}

/* One that is missing saves nothing, and all is sent. */
static bool learn_from(upload *u, const char *copy, error *err)
{
    AUTO_COPY_INDEX copy_index index = copy_index_empty();
    if (copy && !read_index(u->bucket, copy, &index, err))
        return err->code == ERR_NOT_FOUND;
    for (size_t i = 0; i < json_array_size(index.keys); i++)
        json_object_set(u->known, json_string_value(json_array_get(index.contents, i)),
                        json_array_get(index.keys, i));
    return true;
}

static bool flush(upload *u, error *err)
{
    bool is_sent = bucket_put(u->bucket, u->unsent.objects, u->unsent.count, err);
    batch_clear(&u->unsent);
    return is_sent;
}

/* Takes the bytes, and gives their key as a new string. There is room for one more. */
static json_t *add_object(upload *u, buffer *bytes)
{
    char hash[BUCKET_HASH_SIZE];
    char *key = xasprintf("%s%s", u->key_start, bucket_hash(buffer_span(bytes), hash));
    u->sent_bytes += (int64_t)bytes->len;
    u->unsent.objects[u->unsent.count++] = (bucket_object){key, TAKE_VALUE(*bytes, (buffer){0})};
    return json_string(key);
}

/* With no part, the bytes are a frame already. */
static bool add_chunk(upload *u, const char *part, span bytes, error *err)
{
    char hash[BUCKET_HASH_SIZE];
    AUTO_FREE char *named = xasprintf("%s %s", bucket_hash(bytes, hash), part ?: "");
    bucket_hash(span_of(named), hash);
    if (!json_object_get(u->known, hash)) {
        AUTO_BUFFER buffer packed = {0};
        if (!part)
            buffer_add(&packed, bytes);
        else if (!export_encode_piece(&packed, part, bytes, err))
            return false;
        json_object_set_new(u->known, hash, add_object(u, &packed));
    }
    json_array_append_new(u->index.contents, json_string(hash));
    json_array_append(u->index.keys, json_object_get(u->known, hash));
    return u->unsent.count < BUCKET_AT_ONCE || flush(u, err);
}

/* Cuts off chunks while that many bytes are left, and at least one, so that an empty part stays. */
static bool cut(upload *u, const char *part, buffer *plain, size_t least, error *err)
{
    do {
        size_t len = chunker_cut(buffer_span(plain));
        if (!add_chunk(u, part, span_head(buffer_span(plain), len), err))
            return false;
        buffer_consume(plain, len);
    } while (plain->len >= least);
    return true;
}

/* Leaves the next part's first piece in *piece. */
static bool add_part(upload *u, export_reader *reader, export_piece *piece, error *err)
{
    AUTO_FREE char *part = xstrdup(piece->part);
    AUTO_BUFFER buffer plain = {0};
    while (strcmp(piece->part, part) == 0) {
        buffer_add(&plain, piece->bytes);
        if ((plain.len > CHUNK_MAX_BYTES && !cut(u, part, &plain, CHUNK_MAX_BYTES + 1, err)) ||
            !export_read_piece(reader, piece, err))
            return false;
    }
    return cut(u, part, &plain, 1, err);
}

static bool add_archive(upload *u, int archive, error *err)
{
    AUTO_EXPORT_READER export_reader *reader = export_reader_new(archive);
    AUTO_JSON json_t *manifest = export_read_manifest(reader, err);
    AUTO_BUFFER buffer packed = {0};
    export_piece piece;
    if (!manifest || !export_encode_manifest(&packed, manifest, err) ||
        !add_chunk(u, NULL, buffer_span(&packed), err) || !export_read_piece(reader, &piece, err))
        return false;
    while (strcmp(piece.part, EXPORT_PART_END) != 0) {
        if (!add_part(u, reader, &piece, err))
            return false;
    }
    return add_chunk(u, EXPORT_PART_END, SPAN(""), err);
}

json_t *copies_store(bucket *b, const char *holder, const char *previous, const char *base,
                     int archive, error *err)
{
    char run[17];
    AUTO(upload_release) upload u = {b, .known = json_object(), .index = copy_index_empty()};
    if (!learn_from(&u, base, err) || !learn_from(&u, previous, err))
        return NULL;
    u.key_start =
        xasprintf("%s/%08" PRIx32 "-%s-", holder, previous ? copy_generation(previous) + 1 : 0,
                  id_random_hex(run, sizeof run));
    if (!add_archive(&u, archive, err))
        return NULL;
    AUTO_BUFFER buffer text = {0};
    copy_index_write(&u.index, &text);
    char hash[BUCKET_HASH_SIZE];
    if (previous && strcmp(bucket_hash(buffer_span(&text), hash), copy_hash(previous)) == 0)
        return json_pack("{ss si}", "copy", previous, "bytes", 0);
    AUTO_JSON json_t *copy = add_object(&u, &text);
    return flush(&u, err) ? json_pack("{sO sI}", "copy", copy, "bytes", (json_int_t)u.sent_bytes)
                          : NULL;
}

json_t *copies_fetch(bucket *b, const char *copy, int archive, error *err)
{
    AUTO_COPY_INDEX copy_index index = copy_index_empty();
    if (!read_index(b, copy, &index, err))
        return NULL;
    json_int_t total = 0;
    for (size_t next = 0; next < json_array_size(index.keys);) {
        AUTO(batch_clear) batch wanted = {0};
        while (wanted.count < BUCKET_AT_ONCE && next < json_array_size(index.keys))
            wanted.objects[wanted.count++].key =
                xstrdup(json_string_value(json_array_get(index.keys, next++)));
        if (!get_checked(b, &wanted, err))
            return NULL;
        for (size_t i = 0; i < wanted.count; i++) {
            total += (json_int_t)wanted.objects[i].bytes.len;
            if (!file_write_all(archive, buffer_span(&wanted.objects[i].bytes), NULL))
                return json_pack("{sI}", "bytes", total); /* The reader knows why it stopped. */
        }
    }
    return json_pack("{sI}", "bytes", total);
}

/* A later copy takes its chunks from the kept one, or adds them under a later generation. So this
 * harms none, however late it comes, and whichever node has made them. */
json_t *copies_sweep(bucket *b, const char *holder, const char *kept, error *err)
{
    AUTO_COPY_INDEX copy_index index = copy_index_empty();
    AUTO_JSON json_t *names =
        !kept || read_index(b, kept, &index, err) ? bucket_list(b, holder, err) : NULL;
    if (!names)
        return NULL;
    AUTO_JSON json_t *needed = json_pack("{sn}", kept ?: "");
    for (size_t i = 0; i < json_array_size(index.keys); i++)
        json_object_set_new(needed, json_string_value(json_array_get(index.keys, i)), json_null());
    for (size_t next = 0; next < json_array_size(names);) {
        AUTO(batch_clear) batch doomed = {0};
        while (doomed.count < BUCKET_AT_ONCE && next < json_array_size(names)) {
            const char *name = json_string_value(json_array_get(names, next++));
            AUTO_FREE char *key = xasprintf("%s/%s", holder, name);
            if (copy_is_key(key) && !json_object_get(needed, key) &&
                (!kept || copy_generation(key) <= copy_generation(kept)))
                doomed.objects[doomed.count++].key = TAKE(key);
        }
        if (!bucket_delete(b, doomed.objects, doomed.count, err))
            return NULL;
    }
    return json_object();
}
