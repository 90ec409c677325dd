#include "desktop/windows.h"

#include "base/clock.h"
#include "desktop/command.h"

#include <X11/Xatom.h>
#include <X11/Xutil.h>
#include <X11/extensions/Xdamage.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

enum {
    MAX_PROPERTY_WORDS = 1024,
    OPEN_TIMEOUT_MS = 30 * 1000,
    HANDED_OVER_MS = 500,
    ANSWER_TIMEOUT_MS = 5000,
    RETRY_MS = 20,
    REACTION_TIMEOUT_MS = 700,
    PAUSE_MS = 80,
    /* For a program that answers no ping. */
    READING_TIME_MS = 50,
    /* A request from a pager is never taken for an attempt to steal the focus. */
    SOURCE_PAGER = 2,
};

typedef struct {
    unsigned char *data; /* items of 32 bits are longs here */
    size_t count;
} property;

static void property_release(property *p)
{
    XFree(p->data);
}

#define AUTO_PROPERTY AUTO(property_release)

static Atom atom(Display *x, const char *name)
{
    return XInternAtom(x, name, False);
}

static property read_property(Display *x, Window window, const char *name, Atom type)
{
    property p = {0};
    Atom actual_type;
    int format;
    unsigned long count = 0, left;
    if (XGetWindowProperty(x, window, atom(x, name), 0, MAX_PROPERTY_WORDS, False, type,
                           &actual_type, &format, &count, &left, &p.data) == Success &&
        format == (type == XA_ATOM || type == XA_WINDOW ? 32 : 8))
        p.count = count;
    return p;
}

static bool holds(const property *list, XID item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (((const XID *)list->data)[i] == item)
            return true;
    }
    return false;
}

static bool lists(Display *x, Window window, const char *name, Atom type, XID item)
{
    AUTO_PROPERTY property list = read_property(x, window, name, type);
    return holds(&list, item);
}

static Window active_window(Display *x)
{
    AUTO_PROPERTY property active =
        read_property(x, DefaultRootWindow(x), "_NET_ACTIVE_WINDOW", XA_WINDOW);
    return active.count > 0 ? *(const Window *)active.data : None;
}

static point size_of(Display *x, Window window)
{
    Window root;
    int left, top;
    unsigned width = 0, height = 0, border, depth;
    XGetGeometry(x, window, &root, &left, &top, &width, &height, &border, &depth);
    return (point){(int)width, (int)height};
}

point windows_screen_size(Display *x)
{
    return size_of(x, DefaultRootWindow(x));
}

static json_t *text_of(Display *x, Window window, const char *name)
{
    AUTO_PROPERTY property text = read_property(x, window, name, AnyPropertyType);
    /* Xlib ends it with a NUL. */
    return text.count > 0 ? json_from_text(span_of((const char *)text.data)) : NULL;
}

static json_t *describe(Display *x, Window window, bool is_active)
{
    point at = {0}, size = size_of(x, window);
    Window child;
    XTranslateCoordinates(x, window, DefaultRootWindow(x), 0, 0, &at.x, &at.y, &child);
    json_t *title = text_of(x, window, "_NET_WM_NAME") ?: text_of(x, window, "WM_NAME");
    XClassHint class = {0};
    XGetClassHint(x, window, &class);
    json_t *application = json_from_text(span_of(class.res_class ?: ""));
    XFree(class.res_name);
    XFree(class.res_class);
    return json_pack("{sI so so si si si si sb}", "id", (json_int_t)window, "title",
                     title ?: json_string(""), "application", application, "x", at.x, "y", at.y,
                     "width", size.x, "height", size.y, "active", is_active);
}

json_t *windows_list(Display *x)
{
    AUTO_PROPERTY property stack =
        read_property(x, DefaultRootWindow(x), "_NET_CLIENT_LIST_STACKING", XA_WINDOW);
    Window active = active_window(x);
    json_t *list = json_array();
    for (size_t i = stack.count; i-- > 0;) {
        Window window = ((const Window *)stack.data)[i];
        /* The panel and the backdrop have this state. */
        if (!lists(x, window, "_NET_WM_STATE", XA_ATOM, atom(x, "_NET_WM_STATE_STICKY")))
            json_array_append_new(list, describe(x, window, window == active));
    }
    return list;
}

/* Events are asked for only while something waits for one, so that none pile up. */
static void watch(Display *x, Window window, long mask)
{
    XSelectInput(x, window, mask);
    XSync(x, mask == NoEventMask);
}

static bool next_event(Display *x, int64_t deadline_ms, XEvent *event)
{
    while (!XPending(x)) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (left_ms <= 0)
            return false;
        poll(&(struct pollfd){ConnectionNumber(x), POLLIN, 0}, 1, (int)left_ms);
    }
    XNextEvent(x, event);
    return true;
}

static XEvent message_about(Display *x, Window window, const char *type)
{
    return (XEvent){
        .xclient = {
            .type = ClientMessage, .window = window, .message_type = atom(x, type), .format = 32}};
}

bool windows_focus(Display *x, Window window, error *err)
{
    Window root = DefaultRootWindow(x);
    if (!lists(x, root, "_NET_CLIENT_LIST", XA_WINDOW, window))
        return error_set(err, ERR_NOT_FOUND, "there is no window %lu", window);
    XEvent event = message_about(x, window, "_NET_ACTIVE_WINDOW");
    event.xclient.data.l[0] = SOURCE_PAGER;
    watch(x, root, PropertyChangeMask);
    XSendEvent(x, root, False, SubstructureNotifyMask | SubstructureRedirectMask, &event);
    int64_t deadline_ms = clock_monotonic_ms() + ANSWER_TIMEOUT_MS;
    while (active_window(x) != window && next_event(x, deadline_ms, &event))
        ;
    watch(x, root, NoEventMask);
    return active_window(x) == window ||
           error_set(err, ERR_CONFLICT, "window %lu did not take the focus", window);
}

/* A new window is all of one colour until its program has drawn it. */
static bool is_drawn(Display *x, Window window)
{
    point size = size_of(x, window);
    XImage *column = XGetImage(x, window, size.x / 2, 0, 1, (unsigned)size.y, AllPlanes, ZPixmap);
    bool varies = !column;
    for (int y = 1; !varies && y < size.y; y++)
        varies = XGetPixel(column, 0, y) != XGetPixel(column, 0, 0);
    if (column)
        XDestroyImage(column);
    return varies;
}

/* Pauses, unless the time is up. */
static bool may_retry(int64_t deadline_ms)
{
    return clock_monotonic_ms() < deadline_ms && poll(NULL, 0, RETRY_MS) == 0;
}

bool windows_open_with(Display *x, const char *const *argv, error *err)
{
    AUTO_PROPERTY property earlier =
        read_property(x, DefaultRootWindow(x), "_NET_CLIENT_LIST", XA_WINDOW);
    pid_t group = command_run(argv, ERR_INVALID, err);
    if (group < 0)
        return false;
    int64_t deadline_ms = clock_monotonic_ms() + OPEN_TIMEOUT_MS;
    Window window;
    while (((window = active_window(x)) == None || holds(&earlier, window)) &&
           may_retry(deadline_ms)) {
        /* It has passed the request to a program that was running, which may only add a tab. */
        if (kill(-group, 0) < 0)
            deadline_ms = MIN(deadline_ms, clock_monotonic_ms() + HANDED_OVER_MS);
    }
    deadline_ms = clock_monotonic_ms() + ANSWER_TIMEOUT_MS;
    while (!holds(&earlier, window) && !is_drawn(x, window) && may_retry(deadline_ms))
        ;
    windows_await_reader(x);
    return true;
}

/* A program reads its events in order, so the answer to a ping covers all before it. */
void windows_await_reader(Display *x)
{
    Window root = DefaultRootWindow(x), window = active_window(x);
    long ping = (long)atom(x, "_NET_WM_PING");
    if (!lists(x, window, "WM_PROTOCOLS", XA_ATOM, (Atom)ping)) {
        poll(NULL, 0, READING_TIME_MS);
        return;
    }
    long stamp = (int32_t)NextRequest(x);
    XEvent event = message_about(x, window, "WM_PROTOCOLS");
    memcpy(event.xclient.data.l, (long[]){ping, stamp, (long)window}, 3 * sizeof(long));
    watch(x, root, SubstructureNotifyMask | PropertyChangeMask);
    XSendEvent(x, window, False, NoEventMask, &event);
    int64_t deadline_ms = clock_monotonic_ms() + ANSWER_TIMEOUT_MS;
    /* What was typed may close the window, which then never answers. */
    while (next_event(x, deadline_ms, &event)) {
        const long *said = event.xclient.data.l;
        if (event.type == ClientMessage ? said[0] == ping && said[1] == stamp
                                        : active_window(x) != window)
            break;
    }
    watch(x, root, NoEventMask);
}

void windows_await_reaction(Display *x)
{
    Damage drawing = XDamageCreate(x, active_window(x), XDamageReportRawRectangles);
    /* X begins by reporting the whole window. */
    XSync(x, True);
    int64_t end_ms = clock_monotonic_ms() + REACTION_TIMEOUT_MS;
    XEvent event;
    for (int64_t deadline_ms = end_ms;
         clock_monotonic_ms() < end_ms && next_event(x, deadline_ms, &event);)
        deadline_ms = MIN(end_ms, clock_monotonic_ms() + PAUSE_MS);
    XDamageDestroy(x, drawing);
    windows_await_reader(x);
}
