/* Whatever a stream holds, unpacking it changes nothing beside the tree, and keeps to its bound. */
#include "archive/unpack.h"
#include "archive/writer.h"
#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"

#include <assert.h>
#include <sys/mman.h>

enum { MAX_BYTES = 256 * 1024, MAX_ENTRIES = 32 };

static char *path_from(uint8_t choice)
{
    static const char *const parts[] = {"", "/a", "/b", "/.."};
    return xasprintf(".%s%s%s", parts[choice & 3], parts[choice >> 2 & 3], parts[choice >> 4 & 3]);
}

/* Well-formed entries with hostile names, since random bytes would seldom pass a checksum. */
static void write_entries(int stream, const uint8_t *data, size_t size)
{
    static const mode_t kinds[] = {AE_IFDIR, AE_IFDIR, AE_IFREG, AE_IFLNK, AE_IFIFO, AE_IFCHR};
    AUTO_WRITER writer *w = writer_new(stream, NULL);
    bool ok = true;
    for (size_t at = 0; ok && at + 3 <= size && at / 3 < MAX_ENTRIES; at += 3) {
        AUTO_ENTRY archive_entry *e = archive_entry_new();
        AUTO_FREE char *path = path_from(data[at + 1]);
        AUTO_FREE char *target = path_from(data[at + 2]);
        archive_entry_copy_pathname(e, path);
        archive_entry_set_mode(e, kinds[data[at] % ARRAY_LEN(kinds)] | 0700);
        if (archive_entry_filetype(e) == AE_IFLNK)
            archive_entry_copy_symlink(e, target);
        else if (data[at] >= 192)
            archive_entry_copy_hardlink(e, data[at] & 1 ? target : "./../canary");
        ok = writer_add(w, e, -1, NULL);
    }
    assert(!ok || writer_finish(w, NULL));
}

static void check(int stream)
{
    char path[] = "/dev/shm/cellbridge-fuzz-XXXXXX";
    AUTO_FD int top = file_open_dir(AT_FDCWD, mkdtemp(path), NULL);
    struct stat before, after;
    bool is_ready = mkdirat(top, "tree", 0700) == 0 && mknodat(top, "canary", S_IFREG, 0) == 0 &&
                    futimens(top, (struct timespec[]){{1, 0}, {1, 0}}) == 0 &&
                    fstat(top, &before) == 0 && lseek(stream, 0, SEEK_SET) == 0;
    assert(is_ready);
    AUTO_FD int tree = file_open_dir(top, "tree", NULL);
    AUTO_FD int links = memfd_create("links", MFD_CLOEXEC);
    error err = {0};
    assert(unpack(tree, &(unpack_order){stream, links, MAX_BYTES, false}, &err) || *err.message);
    assert(fstat(top, &after) == 0 && after.st_mtime == 1 && after.st_mode == before.st_mode);
    assert(fstatat(top, "canary", &after, 0) == 0 && after.st_nlink == 1 && after.st_size == 0);
    assert(disk_usage_of(top, "tree") <= MAX_BYTES);
    file_remove_tree(AT_FDCWD, path, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FD int raw = memfd_create("raw", MFD_CLOEXEC);
    AUTO_FD int formed = memfd_create("formed", MFD_CLOEXEC);
    file_write_all(raw, (span){(const char *)data, size}, NULL);
    write_entries(formed, data, size);
    check(raw);
    check(formed);
    return 0;
}
