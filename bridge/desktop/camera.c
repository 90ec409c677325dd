#include "desktop/camera.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"
#include "desktop/png.h"
#include "desktop/windows.h"

#include <X11/Xutil.h>
#include <X11/extensions/XShm.h>
#include <X11/extensions/Xfixes.h>
#include <libdeflate.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/shm.h>

/* A text cursor blinks more slowly than this. */
enum { STILL_MS = 300, LOOK_EVERY_MS = 50, DEPTH = 24 };

struct camera {
    pthread_mutex_t mutex;
    Display *x;
    XImage *image;
    XShmSegmentInfo memory;
};

camera *camera_new(Display *x)
{
    camera *c = xalloc(sizeof *c);
    *c = (camera){.mutex = PTHREAD_MUTEX_INITIALIZER, .x = x};
    return c;
}

static size_t image_len(const XImage *image)
{
    return (size_t)image->bytes_per_line * (size_t)image->height;
}

static bool make_image(camera *c, point size, error *err)
{
    if (c->image) {
        XShmDetach(c->x, &c->memory);
        shmdt(c->memory.shmaddr);
        XFree(TAKE(c->image));
    }
    int screen = DefaultScreen(c->x);
    if (DefaultDepth(c->x, screen) != DEPTH)
        return error_set(err, ERR_UNSUPPORTED, "the screen must have %d bits a pixel", DEPTH);
    XImage *image = XShmCreateImage(c->x, DefaultVisual(c->x, screen), DEPTH, ZPixmap, NULL,
                                    &c->memory, (unsigned)size.x, (unsigned)size.y);
    c->memory.shmid = image ? shmget(IPC_PRIVATE, image_len(image), IPC_CREAT | 0600) : -1;
    c->memory.shmaddr = shmat(c->memory.shmid, NULL, 0);
    int cause = errno;
    /* It lasts for as long as it is attached. */
    shmctl(c->memory.shmid, IPC_RMID, NULL);
    if (!image || (intptr_t)c->memory.shmaddr == -1) {
        XFree(image);
        return error_errno(err, cause, "share memory with the screen");
    }
    image->data = c->memory.shmaddr;
    c->image = image;
    XShmAttach(c->x, &c->memory);
    return true;
}

static bool capture(camera *c, error *err)
{
    point size = windows_screen_size(c->x);
    bool fits = c->image && c->image->width == size.x && c->image->height == size.y;
    return (fits || make_image(c, size, err)) &&
           (XShmGetImage(c->x, DefaultRootWindow(c->x), c->image, 0, 0, AllPlanes) ||
            error_set(err, ERR_INTERNAL, "X gave no picture of the screen"));
}

/* A checksum of the screen as it is now; 0 if there is no picture. */
static uint32_t look(camera *c)
{
    HOLD(&c->mutex);
    return capture(c, NULL) ? libdeflate_crc32(0, c->image->data, image_len(c->image)) : 0;
}

static void settle(camera *c, int64_t settle_ms)
{
    int64_t now_ms = clock_monotonic_ms(), end_ms = now_ms + settle_ms, changed_ms = now_ms;
    for (uint32_t seen = 0; now_ms < end_ms && now_ms - changed_ms < STILL_MS;) {
        poll(NULL, 0, (int)MIN(LOOK_EVERY_MS, end_ms - now_ms));
        now_ms = clock_monotonic_ms();
        uint32_t before = TAKE_VALUE(seen, look(c));
        if (seen != before)
            changed_ms = now_ms;
    }
}

/* The colours of `over` have been multiplied by its opacity. */
static uint32_t blend(uint32_t over, uint32_t under)
{
    uint32_t through = 0xFF - (over >> 24), mixed = 0;
    for (int shift = 0; shift < DEPTH; shift += 8)
        mixed |= MIN((over >> shift & 0xFF) + (under >> shift & 0xFF) * through / 0xFF, 0xFF)
                 << shift;
    return mixed;
}

static void draw_pointer(camera *c)
{
    XFixesCursorImage *shape = XFixesGetCursorImage(c->x);
    uint32_t *pixels = (uint32_t *)c->image->data;
    for (int i = 0; shape && i < shape->width * shape->height; i++) {
        int x = shape->x - shape->xhot + i % shape->width;
        int y = shape->y - shape->yhot + i / shape->width;
        int at = y * c->image->width + x;
        if (x >= 0 && x < c->image->width && y >= 0 && y < c->image->height)
            pixels[at] = blend((uint32_t)shape->pixels[i], pixels[at]);
    }
    XFree(shape);
}

bool camera_take(camera *c, int64_t settle_ms, buffer *png, point *size, error *err)
{
    settle(c, settle_ms);
    HOLD(&c->mutex);
    if (!capture(c, err))
        return false;
    draw_pointer(c);
    *size = (point){c->image->width, c->image->height};
    png_encode(png, (const uint32_t *)c->image->data, (size_t)size->x, (size_t)size->y);
    return true;
}
