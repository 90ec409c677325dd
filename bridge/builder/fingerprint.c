#include "builder/fingerprint.h"

#include "base/file.h"
#include "base/json.h"
#include "builder/walk.h"

#include <limits.h>

enum { CHUNK_LEN = 64 * 1024, HASH_LEN = crypto_generichash_BYTES_MIN };

static void add_number(fingerprint *f, int64_t number)
{
    crypto_generichash_update(&f->state, (const unsigned char *)&number, sizeof number);
}

static void add_bytes(fingerprint *f, span bytes)
{
    add_number(f, (int64_t)bytes.len);
    crypto_generichash_update(&f->state, (const unsigned char *)bytes.data, bytes.len);
}

void fingerprint_start(fingerprint *f, const char *seed)
{
    crypto_generichash_init(&f->state, NULL, 0, HASH_LEN);
    fingerprint_add_text(f, seed);
}

void fingerprint_add_text(fingerprint *f, const char *text)
{
    add_bytes(f, span_of(text));
}

void fingerprint_add_json(fingerprint *f, const json_t *value)
{
    AUTO_BUFFER buffer text = {0};
    if (value)
        json_write(&text, value);
    add_bytes(f, buffer_span(&text));
}

static walk_verdict add_status(void *context, const walk_entry *entry, error *err)
{
    (void)err;
    fingerprint *f = context;
    fingerprint_add_text(f, entry->relative);
    add_number(f, entry->info->st_mode);
    if (S_ISLNK(entry->info->st_mode)) {
        char target[PATH_MAX];
        ssize_t len = readlink(entry->path, target, sizeof target);
        add_bytes(f, (span){target, len < 0 ? 0 : (size_t)len});
    } else if (S_ISREG(entry->info->st_mode)) {
        add_number(f, entry->info->st_size);
        add_number(f, entry->info->st_mtim.tv_sec);
        add_number(f, entry->info->st_mtim.tv_nsec);
    }
    return WALK_CONTINUE;
}

static walk_verdict add_content(void *context, const walk_entry *entry, error *err)
{
    if (!S_ISREG(entry->info->st_mode))
        return add_status(context, entry, err);
    fingerprint *f = context;
    fingerprint_add_text(f, entry->relative);
    add_number(f, entry->info->st_mode);
    add_number(f, entry->info->st_size);
    AUTO_FD int fd = open(entry->path, O_RDONLY | O_CLOEXEC);
    unsigned char chunk[CHUNK_LEN];
    ssize_t len = -1;
    while (fd >= 0 && (len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0)
        crypto_generichash_update(&f->state, chunk, (size_t)len);
    if (len == 0)
        return WALK_CONTINUE;
    error_errno(err, errno, "read %s", entry->path);
    return WALK_FAILED;
}

bool fingerprint_add_files(fingerprint *f, const char *path, error *err)
{
    return walk_tree(path, &(walk_options){0}, add_content, f, err);
}

void fingerprint_add_listing(fingerprint *f, const char *path, const char *const *skip)
{
    walk_options options = {.skip_unreadable = true, .skip = skip};
    add_number(f, walk_tree(path, &options, add_status, f, NULL));
}

void fingerprint_finish(fingerprint *f, char text[FINGERPRINT_TEXT_SIZE])
{
    unsigned char hash[HASH_LEN];
    crypto_generichash_final(&f->state, hash, sizeof hash);
    sodium_bin2hex(text, FINGERPRINT_TEXT_SIZE, hash, FINGERPRINT_TEXT_SIZE / 2);
}
