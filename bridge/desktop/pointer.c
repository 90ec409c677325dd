#include "desktop/pointer.h"

#include "base/clock.h"

#include <X11/extensions/XTest.h>
#include <poll.h>

/* Programs take a drag for one only if they see the pointer on its way. */
enum { DRAG_STEPS = 10, DRAG_STEP_MS = 15, FOCUS_TIMEOUT_MS = 1000 };

/* Returns the mask of the buttons that are down. */
static unsigned query(Display *x, point *at)
{
    Window root, child;
    point within;
    unsigned mask = 0;
    XQueryPointer(x, DefaultRootWindow(x), &root, &child, &at->x, &at->y, &within.x, &within.y,
                  &mask);
    return mask;
}

point pointer_position(Display *x)
{
    point at = {0};
    query(x, &at);
    return at;
}

static bool is_down(Display *x, unsigned button)
{
    return button <= Button5 && query(x, &(point){0}) & (Button1Mask << (button - Button1));
}

static void move(Display *x, point to)
{
    if (to.x != ACTION_NOWHERE)
        XTestFakeMotionEvent(x, DefaultScreen(x), to.x, to.y, CurrentTime);
}

/* The window manager holds a click up while it moves the focus, and keys would overtake it. */
static void let_go(Display *x, unsigned button)
{
    XTestFakeButtonEvent(x, button, False, CurrentTime);
    int64_t deadline_ms = clock_monotonic_ms() + FOCUS_TIMEOUT_MS;
    while (is_down(x, button) && clock_monotonic_ms() < deadline_ms)
        poll(NULL, 0, 1);
}

static void drag(Display *x, point from, point to)
{
    for (int step = 0; step <= DRAG_STEPS; step++) {
        move(x, (point){from.x + (to.x - from.x) * step / DRAG_STEPS,
                        from.y + (to.y - from.y) * step / DRAG_STEPS});
        XSync(x, False);
        poll(NULL, 0, DRAG_STEP_MS);
    }
}

void pointer_act(Display *x, const action *a)
{
    move(x, a->at);
    for (int64_t i = 0; a->type != ACTION_MOVE && i < a->count; i++) {
        if (a->type != ACTION_MOUSE_UP)
            XTestFakeButtonEvent(x, a->button, True, CurrentTime);
        if (a->type == ACTION_DRAG)
            drag(x, a->at, a->to);
        if (a->type != ACTION_MOUSE_DOWN)
            let_go(x, a->button);
    }
}

void pointer_let_go_of_all(Display *x)
{
    for (unsigned button = Button1; button <= Button3; button++) {
        if (is_down(x, button))
            let_go(x, button);
    }
}
