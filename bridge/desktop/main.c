/* Answers the calls in protocol/desktop.h, each on a thread of its own. It stays connected to X,
 * and ends when X does. Init then starts it again for the next call. */
#include "base/alloc.h"
#include "base/lock.h"
#include "desktop/camera.h"
#include "desktop/command.h"
#include "desktop/input.h"
#include "desktop/pointer.h"
#include "desktop/windows.h"
#include "ipc/frame.h"
#include "protocol/desktop.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

enum { ACCEPT_RETRY_MS = 50 };

typedef struct {
    pthread_mutex_t mutex; /* held while the rest is made, which happens once */
    Display *x;            /* for looking; input has its own, on which it waits for events */
    camera *camera;
    input *input;
} desktop;

typedef struct {
    desktop *desktop;
    int socket;
    json_t *opening;
    json_t *result; /* sent as FRAME_END, unless it is NULL */
} call;

static bool start_thread(void *(*work)(void *), void *data, error *err)
{
    pthread_t thread;
    return (pthread_create(&thread, NULL, work, data) == 0 && pthread_detach(thread) == 0) ||
           error_set(err, ERR_BUSY, "the sandbox is at its limit of processes and threads");
}

static void *end_with_x(void *x)
{
    poll(&(struct pollfd){ConnectionNumber(x), POLLRDHUP, 0}, 1, -1);
    _exit(0);
}

static bool is_screen_up(void)
{
    Display *x = XOpenDisplay(NULL);
    return x && XCloseDisplay(x) == 0;
}

static bool connect_to_x(desktop *d, bool may_start, error *err)
{
    HOLD(&d->mutex);
    if (d->x || (!may_start && !is_screen_up()))
        return true;
    if (!command_run_desktop("start", err))
        return error_wrap(err, "the desktop did not start");
    Display *for_input = XOpenDisplay(NULL);
    if (!for_input || !(d->x = XOpenDisplay(NULL)))
        return error_set(err, ERR_CONFLICT, "nothing answers at DISPLAY=%s", XDisplayName(NULL));
    d->camera = camera_new(d->x);
    d->input = input_new(for_input);
    return start_thread(end_with_x, d->x, err);
}

static bool give_status(call *c, error *err)
{
    desktop *d = c->desktop;
    if (!connect_to_x(d, false, err))
        return false;
    HOLD(&d->mutex);
    c->result = json_pack("{sb sb so}", "running", d->x != NULL, "personHasControls",
                          d->x && input_is_persons(d->input), "windows",
                          d->x ? windows_list(d->x) : json_array());
    if (d->x) {
        point size = windows_screen_size(d->x), at = pointer_position(d->x);
        json_object_update_new(c->result, json_pack("{si si s{si si}}", "width", size.x, "height",
                                                    size.y, "pointer", "x", at.x, "y", at.y));
    }
    return true;
}

static bool pass_to_command(call *c, error *err)
{
    c->result = json_object();
    return command_run_desktop(json_get_string(c->opening, "call"), err);
}

static bool confirm(call *c, error *err)
{
    (void)err;
    c->result = json_object();
    return true;
}

static bool take_screenshot(call *c, error *err)
{
    int64_t settle_ms = 0;
    AUTO_BUFFER buffer png = {0};
    point size;
    if (!json_field_integer(c->opening, "settle_ms", 0, DESKTOP_MAX_SETTLE_MS, &settle_ms, err) ||
        !camera_take(c->desktop->camera, settle_ms, &png, &size, err))
        return false;
    c->result = json_pack("{si si sb}", "width", size.x, "height", size.y, "restarted",
                          unlink(DESKTOP_RESTART_MARK) == 0);
    return frame_send(c->socket, FRAME_DATA, buffer_span(&png), NULL, err);
}

static bool act(call *c, error *err)
{
    c->result =
        input_act(c->desktop->input, json_object_get(c->opening, "actions"), c->socket, err);
    return c->result != NULL;
}

static bool show(call *c, error *err)
{
    if (!frame_send_json(c->socket, FRAME_JSON, NULL, NULL, err))
        return false;
    command_serve("view", c->socket);
    return true;
}

static bool give_controls(call *c, error *err)
{
    (void)err;
    input_give_to_person(c->desktop->input, c->socket);
    return true;
}

static const struct {
    const char *name;
    bool (*answer)(call *c, error *err);
    bool starts_desktop;
} calls[] = {
    {"status", give_status, false},
    {"save", pass_to_command, false},
    {"close", pass_to_command, false},
    {"start", confirm, true},
    {"screenshot", take_screenshot, true},
    {"actions", act, true},
    {"view", show, true},
    {"controls", give_controls, true},
};

static bool answer(call *c, error *err)
{
    const char *name = json_get_string(c->opening, "call") ?: "";
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        if (strcmp(calls[i].name, name) == 0)
            return (!calls[i].starts_desktop || connect_to_x(c->desktop, true, err)) &&
                   calls[i].answer(c, err);
    }
    return error_set(err, ERR_UNSUPPORTED, "this sandbox's desktop has no call '%.100s'", name);
}

static void conclude(call *c, const error *failure)
{
    if (failure)
        frame_send_error(c->socket, failure);
    else if (c->result)
        frame_send_json(c->socket, FRAME_END, c->result, NULL, NULL);
    close(c->socket);
    json_decref(c->opening);
    json_decref(c->result);
    free(c);
}

static void *serve(void *c)
{
    error err = {0};
    conclude(c, answer(c, &err) ? NULL : &err);
    return NULL;
}

/* Init sends the opening frame and the caller's socket. */
static void accept_call(desktop *d)
{
    AUTO_FD int init = accept4(DESKTOP_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
    if (init < 0) {
        poll(NULL, 0, ACCEPT_RETRY_MS);
        return;
    }
    AUTO_FD_LIST fd_list fds = {0};
    AUTO_JSON json_t *opening = frame_receive_json(init, DESKTOP_MAX_CALL_LEN, &fds, NULL);
    if (!opening || fds.count != 1)
        return;
    call *c = xalloc(sizeof *c);
    *c = (call){d, TAKE_FD(fds.fds[0]), TAKE(opening), NULL};
    error err;
    if (!start_thread(serve, c, &err))
        conclude(c, &err);
}

/* A window can go at any moment, and each caller copes with a request that failed. */
static int ignore_x_error(Display *x, XErrorEvent *event)
{
    (void)x, (void)event;
    return 0;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    /* Screenshots then use the same pages again, where fresh ones would cost a fault each. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    XInitThreads();
    XSetErrorHandler(ignore_x_error);
    desktop d = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    for (;;)
        accept_call(&d);
}
