/* A program looks a key up in the layout when it reads the event, not when the key was pressed. So
 * a lent key changes its meaning only once the program has caught up. */
#include "desktop/keyboard.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "desktop/windows.h"

#include <X11/XKBlib.h>
#include <X11/extensions/XTest.h>
#include <X11/keysym.h>

enum { KEY_CODES = 256, CHARACTERS_AT_ONCE = 64 };

/* A key's meaning without shift, and with it. */
enum { PLAIN, SHIFTED, LEVELS };

typedef struct {
    KeySym symbols[LEVELS];
    bool is_spare;
    bool is_lent;
    bool is_needed; /* by what is being pressed now */
} key;

struct keyboard {
    Display *x;
    key keys[KEY_CODES];
    bool is_unread; /* the program may not have caught up with the layout, or the keys pressed */
};

keyboard *keyboard_new(Display *x)
{
    keyboard *k = xalloc(sizeof *k);
    k->x = x;
    int first, last, width = 0;
    XDisplayKeycodes(x, &first, &last);
    KeySym *layout = XGetKeyboardMapping(x, (KeyCode)first, last - first + 1, &width);
    for (int code = first; width >= LEVELS && code <= last; code++) {
        const KeySym *row = layout + (size_t)(code - first) * (size_t)width;
        k->keys[code] = (key){{row[PLAIN], row[SHIFTED]}, .is_spare = true};
        for (int i = 0; i < width; i++)
            k->keys[code].is_spare &= row[i] == NoSymbol;
    }
    XFree(layout);
    return k;
}

static void catch_up(keyboard *k)
{
    if (TAKE_VALUE(k->is_unread, false))
        windows_await_reader(k->x);
}

/* The symbol goes on both levels, or X would take a capital for its small letter. */
static void assign(keyboard *k, int code, KeySym symbol)
{
    key *spare = &k->keys[code];
    spare->symbols[PLAIN] = spare->symbols[SHIFTED] = symbol;
    spare->is_lent = symbol != NoSymbol;
    XChangeKeyboardMapping(k->x, code, LEVELS, spare->symbols, 1);
}

void keyboard_free(keyboard *k)
{
    for (int code = 0; k && code < KEY_CODES; code++) {
        if (k->keys[code].is_lent) {
            catch_up(k);
            assign(k, code, NoSymbol);
        }
    }
    free(k);
}

/* Its code, or 0. */
static int find(const keyboard *k, KeySym symbol)
{
    for (int level = PLAIN; level < LEVELS; level++) {
        for (int code = 0; code < KEY_CODES; code++) {
            if (k->keys[code].symbols[level] == symbol)
                return code;
        }
    }
    return 0;
}

/* False if that needs a spare key, and none is left. */
static bool provide(keyboard *k, KeySym symbol)
{
    int code = find(k, symbol);
    for (int spare = 0; !code && spare < KEY_CODES; spare++) {
        if (k->keys[spare].is_spare && !k->keys[spare].is_needed) {
            assign(k, code = spare, symbol);
            k->is_unread = true;
        }
    }
    k->keys[code].is_needed = true;
    return code != 0;
}

/* How many of the symbols, from the first on, now have a key. */
static size_t provide_some(keyboard *k, const KeySym *symbols, size_t count)
{
    for (int code = 0; code < KEY_CODES; code++)
        k->keys[code].is_needed = false;
    size_t provided = 0;
    while (provided < count && provide(k, symbols[provided]))
        provided++;
    catch_up(k);
    return provided;
}

static void move_key(const keyboard *k, KeySym symbol, bool is_down)
{
    int code = find(k, symbol);
    bool needs_shift = k->keys[code].symbols[PLAIN] != symbol;
    if (needs_shift && is_down)
        XTestFakeKeyEvent(k->x, (unsigned)find(k, XK_Shift_L), True, CurrentTime);
    XTestFakeKeyEvent(k->x, (unsigned)code, is_down, CurrentTime);
    if (needs_shift && !is_down)
        XTestFakeKeyEvent(k->x, (unsigned)find(k, XK_Shift_L), False, CurrentTime);
}

static bool lacks_spare_keys(error *err)
{
    return error_set(err, ERR_CONFLICT, "the keyboard's layout has no spare key left for that");
}

bool keyboard_hold(keyboard *k, const chord *keys, error *err)
{
    if (provide_some(k, keys->keys, keys->count) < keys->count)
        return lacks_spare_keys(err);
    for (size_t i = 0; i < keys->count; i++)
        move_key(k, keys->keys[i], true);
    return true;
}

void keyboard_let_go(keyboard *k, const chord *keys)
{
    for (size_t i = keys->count; i-- > 0;)
        move_key(k, keys->keys[i], false);
    k->is_unread = true;
}

bool keyboard_type_some(keyboard *k, span *text, error *err)
{
    KeySym symbols[CHARACTERS_AT_ONCE] = {0};
    span after[CHARACTERS_AT_ONCE] = {0};
    size_t count = 0;
    for (span rest = *text; rest.len > 0 && count < CHARACTERS_AT_ONCE; count++) {
        uint32_t character;
        rest = span_after(rest, span_starts_with(rest, "\r\n"));
        after[count] = rest = span_after(rest, utf8_decode(rest, &character));
        symbols[count] = key_of_character(character);
    }
    if ((count = provide_some(k, symbols, count)) == 0)
        return lacks_spare_keys(err);

    XkbStateRec state = {0};
    XkbGetState(k->x, XkbUseCoreKbd, &state);
    unsigned caps_lock = state.locked_mods & LockMask;
    XkbLockModifiers(k->x, XkbUseCoreKbd, caps_lock, 0);
    for (size_t i = 0; i < count; i++) {
        move_key(k, symbols[i], true);
        move_key(k, symbols[i], false);
    }
    XkbLockModifiers(k->x, XkbUseCoreKbd, caps_lock, caps_lock);
    windows_await_reader(k->x);
    *text = after[count - 1];
    return true;
}

void keyboard_let_go_of_all(Display *x)
{
    char down[KEY_CODES / 8];
    XQueryKeymap(x, down);
    for (unsigned code = 0; code < KEY_CODES; code++) {
        if (down[code / 8] & (1 << code % 8))
            XTestFakeKeyEvent(x, code, False, CurrentTime);
    }
}
