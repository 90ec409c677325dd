/* Two devices on one image would ruin it. So an image is attached under a lock of its open file,
 * which the device then holds for as long as it holds the image. The length of that lock, less one,
 * tells others the device's number. */
#include "isolation/linux/loop_device.h"

#include "base/alloc.h"
#include "base/file.h"

#include <linux/loop.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define LOOP_CONTROL "/dev/loop-control"

enum { BLOCK_BYTES = 4096, MAX_ATTEMPTS = 30 * 1000, RETRY_MS = 1 };

bool loop_device_is_available(void)
{
    AUTO_FD int control = geteuid() == 0 ? open(LOOP_CONTROL, O_RDWR | O_CLOEXEC) : -1;
    return control >= 0 && access(MKE2FS_PROGRAM, X_OK) == 0 && access("/sys/fs", W_OK) == 0;
}

static int open_numbered(int number)
{
    AUTO_FREE char *path = xasprintf("/dev/loop%d", number);
    /* In a container's /dev, new devices do not appear by themselves. */
    if (access(path, F_OK) < 0)
        mknod(path, S_IFBLK | 0600, makedev(LOOP_MAJOR, (unsigned)number));
    return open(path, O_RDWR | O_CLOEXEC);
}

/* This and `attach` fail with EAGAIN or EBUSY if another process has come between. */
static int open_attached(int image, int number)
{
    AUTO_FD int device = open_numbered(number);
    struct loop_info64 attached;
    struct stat wanted;
    if (device >= 0 && ioctl(device, LOOP_GET_STATUS64, &attached) == 0 &&
        fstat(image, &wanted) == 0 && attached.lo_device == wanted.st_dev &&
        attached.lo_inode == wanted.st_ino)
        return TAKE_FD(device);
    errno = EAGAIN;
    return -1;
}

static int attach(int image)
{
    AUTO_FD int control = open(LOOP_CONTROL, O_RDWR | O_CLOEXEC);
    int number = control < 0 ? -1 : ioctl(control, LOOP_CTL_GET_FREE);
    if (number < 0 ||
        fcntl(image, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = number + 1}) < 0)
        return -1;
    /* With direct I/O, what the file system caches is not cached again as part of the image. */
    struct loop_config config = {.fd = (uint32_t)image,
                                 .block_size = BLOCK_BYTES,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    AUTO_FD int device = open_numbered(number);
    if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
        return TAKE_FD(device);
    int cause = errno == ENXIO ? EAGAIN : errno;
    fcntl(image, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    errno = cause;
    return -1;
}

int loop_device_open(int image, error *err)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct flock held = {.l_type = F_WRLCK};
        if (fcntl(image, F_OFD_GETLK, &held) < 0)
            break;
        int device =
            held.l_type == F_UNLCK ? attach(image) : open_attached(image, (int)held.l_len - 1);
        if (device >= 0)
            return device;
        if (errno == EAGAIN)
            poll(NULL, 0, RETRY_MS);
        else if (errno != EBUSY)
            break;
    }
    error_errno(err, errno, "attach a loop device");
    return -1;
}
