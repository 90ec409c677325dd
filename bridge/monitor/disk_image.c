#include "monitor/disk_image.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "isolation/identity.h"
#include "isolation/linux/loop_device.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    MAX_SIZE_MB = 4 * 1024 * 1024,
    MIN_INODES = 1024,
    INODE_BYTES = 256,
    MIN_JOURNAL_MB = 4,
    MAX_JOURNAL_MB = 32,
};

/* Spelled out, so that the host's mke2fs.conf has no say. Without copies of the superblock and room
 * to grow, and with tables that are written at first use, an empty image is a few dozen blocks. */
#define FEATURES                                                                                   \
    "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,sparse_super2,"      \
    "large_file,huge_file,dir_nlink,extra_isize,metadata_csum"
#define LAYOUT "lazy_itable_init,lazy_journal_init,nodiscard,num_backup_sb=0,packed_meta_blocks"

uint64_t disk_image_spare_blocks(uint64_t total_blocks)
{
    return MIN(total_blocks / 50, 4096);
}

static int open_image(int dir, const char *name, int flags, error *err)
{
    AUTO_FD int image = openat(dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat found;
    if (image < 0 || fstat(image, &found) < 0)
        error_errno(err, errno, "open the disk image %s", name);
    else if (!S_ISREG(found.st_mode) || found.st_uid != IDENTITY_DISK_ID)
        error_format(err, ERR_DENIED,
                     "the disk image %s does not belong to uid %d; a copy of the state folder "
                     "must keep its owners",
                     name, IDENTITY_DISK_ID);
    else if (fcntl(image, F_SETFL, 0) == 0)
        return TAKE_FD(image);
    return -1;
}

/* It gets its name only when it is synced, and out of others' reach. */
static int begin_image(int dir, off_t size, error *err)
{
    AUTO_FD int image = openat(dir, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (image >= 0 && fchown(image, IDENTITY_DISK_ID, IDENTITY_DISK_ID) == 0 &&
        ftruncate(image, size) == 0)
        return TAKE_FD(image);
    error_errno(err, errno, "make a disk image");
    return -1;
}

static bool name_image(int image, int dir, const char *name, error *err)
{
    return linkat(image, "", dir, name, AT_EMPTY_PATH) == 0 || errno == EEXIST ||
           error_errno(err, errno, "store the disk image %s", name);
}

/* It syncs what it writes. */
static bool run_mke2fs(int image, uint64_t inodes, uint64_t journal_mb, error *err)
{
    AUTO_FREE char *inode_count = xasprintf("-N%" PRIu64, inodes);
    AUTO_FREE char *inode_size = xasprintf("-I%d", INODE_BYTES);
    AUTO_FREE char *journal = xasprintf("-Jsize=%" PRIu64, journal_mb);
    pid_t pid = fork();
    if (pid == 0) {
        if (process_place_fds((int[]){-1, STDERR_FILENO, STDERR_FILENO, image}, 4))
            execle(MKE2FS_PROGRAM, "mke2fs", "-qF", "-b4096", "-m0", "-Tdefault", "-O", FEATURES,
                   "-E", LAYOUT, inode_count, inode_size, journal, "/proc/self/fd/3", NULL,
                   (char *[]){NULL});
        _exit(1);
    }
    int status = -1;
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status == 0 || error_set(err, ERR_INTERNAL, MKE2FS_PROGRAM " failed; see keepers.log");
}

static bool format(int dir, const char *name, uint64_t size_mb, error *err)
{
    uint64_t blocks = size_mb * MIB / DISK_IMAGE_BLOCK_BYTES;
    uint64_t inodes = MAX(blocks, MIN_INODES);
    uint64_t journal_mb = MAX(MIN_JOURNAL_MB, MIN(size_mb / 64, MAX_JOURNAL_MB));
    uint64_t bitmap_blocks = blocks / 8192;
    /* mke2fs wants twice the journal's size. */
    uint64_t size =
        (blocks + bitmap_blocks + disk_image_spare_blocks(blocks)) * DISK_IMAGE_BLOCK_BYTES +
        inodes * INODE_BYTES + (journal_mb + 1) * MIB;
    size = MAX(size, 2 * journal_mb * MIB + MIB);
    AUTO_FD int image = begin_image(dir, (off_t)size, err);
    return image >= 0 && run_mke2fs(image, inodes, journal_mb, err) &&
           name_image(image, dir, name, err);
}

static int open_blank(const monitor_config *config, uint32_t size_mb, error *err)
{
    AUTO_FD int state = file_open_dir(AT_FDCWD, config->state_dir, err);
    AUTO_FD int dir = state >= 0 && file_make_dirs(state, BLANK_IMAGES_FOLDER, 0700, err)
                          ? file_open_dir_beneath(state, BLANK_IMAGES_FOLDER, err)
                          : -1;
    AUTO_FREE char *name = xasprintf("%u.ext4", size_mb);
    if (dir < 0 || (!file_exists(dir, name) && !format(dir, name, size_mb, err)))
        return -1;
    return open_image(dir, name, O_RDONLY, err);
}

static bool copy_used_blocks(int from, int to)
{
    unsigned char block[DISK_IMAGE_BLOCK_BYTES];
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0; at += (off_t)sizeof block) {
        if (pread(from, block, sizeof block, at) != sizeof block ||
            (!sodium_is_zero(block, sizeof block) &&
             pwrite(to, block, sizeof block, at) != sizeof block))
            return false;
    }
    return errno == ENXIO;
}

int disk_image_new(const monitor_config *config, int dir, uint32_t size_mb, error *err)
{
    AUTO_FD int blank = open_blank(config, MIN(size_mb ?: MAX_SIZE_MB, MAX_SIZE_MB), err);
    AUTO_FD int image = blank < 0 ? -1 : begin_image(dir, lseek(blank, 0, SEEK_END), err);
    return image >= 0 && ((copy_used_blocks(blank, image) && fdatasync(image) == 0) ||
                          error_errno(err, errno, "write a disk image"))
               ? TAKE_FD(image)
               : -1;
}

bool disk_image_make(const monitor_config *config, int dir, const char *name, uint32_t size_mb,
                     error *err)
{
    if (file_exists(dir, name))
        return true;
    AUTO_FD int image = disk_image_new(config, dir, size_mb, err);
    return image >= 0 && name_image(image, dir, name, err);
}

int disk_image_mount_file(int image, error *err)
{
    /* Freed blocks become holes again, and nothing is written or read before it is needed. */
    static const char *const options[] = {"discard", "noinit_itable", "no_prefetch_block_bitmaps"};
    AUTO_FD int device = loop_device_open(image, err);
    if (device < 0)
        return -1;
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", device);
    AUTO_FD int ext4 = fsopen("ext4", FSOPEN_CLOEXEC);
    bool made = ext4 >= 0 && fsconfig(ext4, FSCONFIG_SET_STRING, "source", source, 0) == 0 &&
                fsconfig(ext4, FSCONFIG_SET_STRING, "errors", "remount-ro", 0) == 0;
    for (size_t i = 0; made && i < ARRAY_LEN(options); i++)
        made = fsconfig(ext4, FSCONFIG_SET_FLAG, options[i], NULL, 0) == 0;
    int mount = made && fsconfig(ext4, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                    ? fsmount(ext4, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
                    : -1;
    if (mount < 0)
        error_errno(err, errno, "mount a disk image");
    return mount;
}

int disk_image_mount(int dir, const char *name, error *err)
{
    AUTO_FD int image = open_image(dir, name, O_RDWR, err);
    return image < 0 ? -1 : disk_image_mount_file(image, err);
}
