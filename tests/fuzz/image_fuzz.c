/* Whatever a layer holds, applying it changes nothing beside the root. An image's JSON is
 * read too. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/image_config.h"
#include "image/supply/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <assert.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MAX_BYTES = 256 * 1024, MAX_ENTRIES = 32 };

static char *path_from(uint8_t choice)
{
    static const char *const parts[] = {
        "", "/a", "/b", "/..", "/.wh.a", "/.wh.canary", "/.wh..wh..opq", "/canary"};
    return xasprintf(".%s%s", parts[choice & 7], parts[choice >> 3 & 7]);
}

/* Well-formed entries with hostile names, since random bytes would seldom pass a checksum. */
static void write_entries(int stream, const uint8_t *data, size_t size)
{
    static const mode_t kinds[] = {AE_IFDIR, AE_IFREG, AE_IFLNK, AE_IFLNK, AE_IFIFO};
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_open_fd(tar, stream);
    for (size_t at = 0; at + 3 <= size && at / 3 < MAX_ENTRIES; at += 3) {
        struct archive_entry *entry = archive_entry_new();
        AUTO_FREE char *path = path_from(data[at + 1]);
        AUTO_FREE char *target = path_from(data[at + 2]);
        archive_entry_copy_pathname(entry, path);
        archive_entry_set_mode(entry, kinds[data[at] % ARRAY_LEN(kinds)] | 0755);
        archive_entry_set_size(entry, 0);
        if (archive_entry_filetype(entry) == AE_IFLNK)
            archive_entry_copy_symlink(entry, target);
        else if (data[at] >= 192)
            archive_entry_copy_hardlink(entry, target);
        archive_write_header(tar, entry);
        archive_entry_free(entry);
    }
    archive_write_free(tar);
}

static void check_layer(int stream)
{
    char path[] = "/dev/shm/cellbridge-fuzz-XXXXXX";
    AUTO_FD int top = file_open_dir(AT_FDCWD, mkdtemp(path), NULL);
    bool is_ready = mkdirat(top, "root", 0700) == 0 && mknodat(top, "canary", S_IFREG, 0) == 0 &&
                    futimens(top, (struct timespec[]){{1, 0}, {1, 0}}) == 0 &&
                    lseek(stream, 0, SEEK_SET) == 0;
    assert(is_ready);
    AUTO_FD int root = file_open_dir(top, "root", NULL);
    layer_terms terms = {.max_bytes = MAX_BYTES, .max_entries = MAX_ENTRIES};
    error err = {0};
    assert(layer_apply(stream, root, &terms, &err) || *err.message);
    struct stat after;
    assert(fstat(top, &after) == 0 && after.st_mtime == 1 && (after.st_mode & ALLPERMS) == 0700);
    assert(fstatat(top, "canary", &after, 0) == 0 && after.st_nlink == 1 &&
           after.st_mode == S_IFREG);
    file_remove_tree(AT_FDCWD, path, NULL);
}

static void check_json(span text)
{
    error err = {0};
    AUTO_JSON json_t *config = json_parse_object(text, NULL);
    const json_t *diff_ids = image_config_diff_ids(config, &err);
    assert((diff_ids && image_manifest_layers(config, diff_ids, &err)) || *err.message);
    json_decref(image_config_env(config));
    AUTO_FREE char *name = xstrndup(text.data, text.len);
    AUTO_FREE char *pinned = image_name_with_digest(name, "digest");
    assert(strcmp(strchr(pinned, '@'), "@digest") == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span bytes = {(const char *)data, size};
    AUTO_FD int raw = memfd_create("raw", MFD_CLOEXEC);
    AUTO_FD int formed = memfd_create("formed", MFD_CLOEXEC);
    file_write_all(raw, bytes, NULL);
    write_entries(formed, data, size);
    check_layer(raw);
    check_layer(formed);
    check_json(bytes);
    return 0;
}
