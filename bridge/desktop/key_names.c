#include "desktop/key_names.h"

#include "base/alloc.h"
#include "base/utf8.h"

#include <X11/Xlib.h>
#include <X11/keysym.h>
#include <ctype.h>
#include <strings.h>

enum { UNICODE_KEYSYMS = 0x01000000, LAST_LATIN_1 = 0xFF };

/* What people, models and browsers call the keys that X has other names for. */
static const struct {
    const char *name;
    KeySym key;
} aliases[] = {
    {"alt", XK_Alt_L},          {"arrowdown", XK_Down}, {"arrowleft", XK_Left},
    {"arrowright", XK_Right},   {"arrowup", XK_Up},     {"backspace", XK_BackSpace},
    {"capslock", XK_Caps_Lock}, {"cmd", XK_Super_L},    {"control", XK_Control_L},
    {"ctrl", XK_Control_L},     {"del", XK_Delete},     {"enter", XK_Return},
    {"esc", XK_Escape},         {"meta", XK_Super_L},   {"pagedown", XK_Page_Down},
    {"pageup", XK_Page_Up},     {"shift", XK_Shift_L},  {"space", XK_space},
    {"super", XK_Super_L},      {"win", XK_Super_L},
};

KeySym key_of_character(uint32_t character)
{
    if (character == '\n' || character == '\r')
        return XK_Return;
    if (character == '\t')
        return XK_Tab;
    return character <= LAST_LATIN_1 ? character : UNICODE_KEYSYMS + character;
}

/* X writes most names as in "Page_Down". */
static void capitalise(char *name)
{
    for (char *c = name; *c; c++)
        *c = (char)(c == name || c[-1] == '_' ? toupper((uint8_t)*c) : tolower((uint8_t)*c));
}

static KeySym key_named(span name, bool follows_modifier)
{
    if (name.len == 0)
        return NoSymbol;
    uint32_t character;
    /* "Ctrl+L" means the key that has L on it, and no shift. */
    if (utf8_decode(name, &character) == name.len)
        return key_of_character(
            follows_modifier && name.len == 1 ? (uint32_t)tolower((int)character) : character);
    AUTO_FREE char *text = xstrndup(name.data, name.len);
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++) {
        if (strcasecmp(aliases[i].name, text) == 0)
            return aliases[i].key;
    }
    KeySym key = XStringToKeysym(text);
    capitalise(text);
    return key != NoSymbol ? key : XStringToKeysym(text);
}

bool chord_parse(const char *text, chord *out, error *err)
{
    out->count = 0;
    while (text) {
        /* A name's first character may be the plus key. */
        span name = {text, *text ? 1 + strcspn(text + 1, "+") : 0};
        if (out->count == CHORD_MAX_KEYS)
            return error_set(err, ERR_INVALID, "keys may name at most %d", CHORD_MAX_KEYS);
        KeySym key = key_named(name, out->count > 0);
        if (key == NoSymbol)
            return error_set(err, ERR_INVALID,
                             "there is no key '%.*s'; name keys as in enter, f5 or ctrl+shift+t",
                             SPAN_ARGS(span_head(name, 100)));
        out->keys[out->count++] = key;
        text = text[name.len] ? text + name.len + 1 : NULL;
    }
    return true;
}
