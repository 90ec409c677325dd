#include "desktop/input.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"
#include "desktop/keyboard.h"
#include "desktop/pointer.h"
#include "desktop/windows.h"
#include "ipc/frame.h"
#include "protocol/desktop.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/queue.h>

/* Not the one on the PATH, which hides what it starts. */
#define GTK_LAUNCH "/usr/bin/gtk-launch"

enum { WAIT_STEP_MS = 50 };

typedef struct person {
    int socket;
    LIST_ENTRY(person) link;
} person;

struct input {
    pthread_mutex_t x_mutex;
    Display *x;
    pthread_mutex_t persons_mutex;
    LIST_HEAD(, person) persons; /* two, while the controls pass from one to another */
};

/* One call of `actions`. */
typedef struct {
    input *in;
    int caller;
    const char *refusal;
} run;

input *input_new(Display *x)
{
    input *in = xalloc(sizeof *in);
    *in = (input){PTHREAD_MUTEX_INITIALIZER, x, PTHREAD_MUTEX_INITIALIZER, {NULL}};
    return in;
}

static bool hangs_up_within(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){socket, POLLIN | POLLRDHUP, 0}, 1, timeout_ms) > 0;
}

/* The sockets are asked, since the agent's next call may come before a person's thread wakes. */
bool input_is_persons(input *in)
{
    HOLD(&in->persons_mutex);
    const person *p;
    LIST_FOREACH (p, &in->persons, link) {
        if (!hangs_up_within(p->socket, 0))
            return true;
    }
    return false;
}

static void set_listed(input *in, person *p, bool is_listed)
{
    HOLD(&in->persons_mutex);
    if (is_listed)
        LIST_INSERT_HEAD(&in->persons, p, link);
    else
        LIST_REMOVE(p, link);
}

static void let_go_of_all(input *in)
{
    HOLD(&in->x_mutex);
    keyboard_let_go_of_all(in->x);
    pointer_let_go_of_all(in->x);
    XSync(in->x, True);
}

void input_give_to_person(input *in, int caller)
{
    person p = {.socket = caller};
    set_listed(in, &p, true);
    let_go_of_all(in);
    if (frame_send_json(caller, FRAME_JSON, NULL, NULL, NULL))
        hangs_up_within(caller, -1);
    set_listed(in, &p, false);
    let_go_of_all(in);
}

static bool may_go_on(run *r)
{
    if (input_is_persons(r->in))
        r->refusal = DESKTOP_REFUSAL_PERSON;
    else if (hangs_up_within(r->caller, 0))
        r->refusal = "";
    return !r->refusal;
}

static bool type_text(run *r, span text, error *err)
{
    AUTO_KEYBOARD keyboard *k = keyboard_new(r->in->x);
    while (text.len > 0 && may_go_on(r)) {
        if (!keyboard_type_some(k, &text, err))
            return false;
    }
    return true;
}

/* Presses the action's keys, or holds them down while the mouse acts. */
static bool use_keys(Display *x, const action *a, error *err)
{
    AUTO_KEYBOARD keyboard *k = keyboard_new(x);
    chord keys;
    if (!chord_parse(a->keys, &keys, err))
        return false;
    for (int64_t i = 0; i < (a->type == ACTION_PRESS ? a->count : 1); i++) {
        if (!keyboard_hold(k, &keys, err))
            return false;
        if (a->type != ACTION_PRESS)
            pointer_act(x, a);
        keyboard_let_go(k, &keys);
    }
    /* A browser offers a shortcut to the page first, and keys that follow would overtake it. */
    if (a->type == ACTION_PRESS && keys.count > 1)
        windows_await_reaction(x);
    return true;
}

static void wait_for(run *r, int64_t ms)
{
    int64_t end_ms = clock_monotonic_ms() + ms;
    for (int64_t left_ms; (left_ms = end_ms - clock_monotonic_ms()) > 0 && may_go_on(r);)
        poll(NULL, 0, (int)MIN(left_ms, WAIT_STEP_MS));
}

static bool carry_out(run *r, const action *a, error *err)
{
    Display *x = r->in->x;
    switch (a->type) {
    case ACTION_MOVE:
    case ACTION_CLICK:
    case ACTION_MOUSE_DOWN:
    case ACTION_MOUSE_UP:
    case ACTION_DRAG:
    case ACTION_SCROLL:
    case ACTION_PRESS:
        if (a->keys)
            return use_keys(x, a, err);
        pointer_act(x, a);
        break;
    case ACTION_TYPE:
        return type_text(r, span_of(a->text), err);
    case ACTION_OPEN:
        return windows_open_with(x, (const char *[]){"gio", "open", "--", a->target, NULL}, err);
    case ACTION_LAUNCH:
        return windows_open_with(
            x, (const char *[]){GTK_LAUNCH, "--", a->application, a->target, NULL}, err);
    case ACTION_FOCUS:
        return windows_focus(x, (Window)a->window, err);
    case ACTION_WAIT:
        wait_for(r, a->ms);
        break;
    }
    return true;
}

static bool blame(size_t index, size_t count, error *err)
{
    return count > 1 && error_wrap(err, "action %zu", index + 1);
}

static action *parse_all(const json_t *list, point size, error *err)
{
    size_t count = json_array_size(list);
    if (count < 1 || count > ACTION_MAX_COUNT) {
        error_format(err, ERR_INVALID, "actions must be a list of 1 to %d", ACTION_MAX_COUNT);
        return NULL;
    }
    AUTO_FREE action *actions = xalloc(count * sizeof *actions);
    for (size_t i = 0; i < count; i++) {
        if (!action_parse(json_array_get(list, i), size, &actions[i], err) ||
            !chord_parse(actions[i].keys, &(chord){0}, err)) {
            blame(i, count, err);
            return NULL;
        }
    }
    return TAKE(actions);
}

/* The others were aimed at a screen that is gone. */
static bool opens_afresh(const action *a)
{
    return a->type == ACTION_OPEN || a->type == ACTION_LAUNCH;
}

json_t *input_act(input *in, const json_t *list, int caller, error *err)
{
    HOLD(&in->x_mutex);
    AUTO_FREE action *actions = parse_all(list, windows_screen_size(in->x), err);
    if (!actions)
        return NULL;
    run r = {.in = in, .caller = caller};
    if (may_go_on(&r) && unlink(DESKTOP_RESTART_MARK) == 0 && !opens_afresh(actions))
        r.refusal = DESKTOP_REFUSAL_RESTARTED;
    size_t done = 0, count = json_array_size(list);
    while (done < count && !r.refusal && may_go_on(&r)) {
        bool worked = carry_out(&r, &actions[done], err);
        XSync(in->x, True);
        if (!worked) {
            blame(done, count, err);
            return NULL;
        }
        done += !r.refusal;
    }
    return json_pack("{sI ss*}", "done", (json_int_t)done, "refusal", r.refusal);
}
