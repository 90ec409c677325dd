#include "base/json_scan.h"

#include "base/json_block.h"
#include "base/json_text.h"
#include "base/number.h"
#include "base/utf8.h"

enum { UNICODE_ESCAPE_LEN = 6, MAX_NUMBER_LEN = 40 };

/* The hot loops work on a pair of pointers. */
typedef struct {
    const char *at;
    const char *end;
    bool is_strict;
} cursor;

static const char *const non_finite[] = {"NaN", "Infinity", "-Infinity"};

static span remaining(const cursor *c)
{
    return (span){c->at, (size_t)(c->end - c->at)};
}

static inline char peek(const cursor *c)
{
    return (char)(c->at < c->end ? *c->at : '\0');
}

static inline bool take(cursor *c, char wanted)
{
    if (peek(c) != wanted)
        return false;
    c->at++;
    return true;
}

/* Inline and of a fixed length, so that a table's many flags and gaps call no function. */
static inline bool take_word(cursor *c, const char *word)
{
    if (remaining(c).len < strlen(word) || memcmp(c->at, word, strlen(word)) != 0)
        return false;
    c->at += strlen(word);
    return true;
}

static inline bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline void skip_space(cursor *c)
{
    for (; is_space(peek(c)); c->at++)
        c->is_strict = c->is_strict && *c->at == ' ';
}

static inline bool take_digits(cursor *c)
{
    const char *at = c->at;
    while (at < c->end && *at >= '0' && *at <= '9')
        at++;
    return TAKE_VALUE(c->at, at) != at;
}

static inline bool take_number(cursor *c)
{
    take(c, '-');
    if (!take(c, '0') && !take_digits(c))
        return false;
    if (take(c, '.') && !take_digits(c))
        return false;
    if (!take(c, 'e') && !take(c, 'E'))
        return true;
    if (!take(c, '+'))
        take(c, '-');
    return take_digits(c);
}

static bool take_non_finite(cursor *c)
{
    for (size_t i = 0; i < ARRAY_LEN(non_finite); i++) {
        if (take_word(c, non_finite[i])) {
            c->is_strict = false;
            return true;
        }
    }
    return false;
}

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* The code unit of a \uXXXX at the start of text, or -1. */
static int32_t code_unit(span text)
{
    if (text.len < UNICODE_ESCAPE_LEN || text.data[0] != '\\' || text.data[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (size_t i = 2; i < UNICODE_ESCAPE_LEN; i++) {
        int digit = hex_value(text.data[i]);
        if (digit < 0)
            return -1;
        unit = unit * 16 + digit;
    }
    return unit;
}

static bool is_surrogate(int32_t character)
{
    return character >= 0xD800 && character <= 0xDFFF;
}

/* Takes the escape at the cursor, a surrogate pair as one. Gives its character, or -1. */
__attribute__((always_inline)) static inline int32_t take_escape(cursor *c)
{
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (c->end - c->at >= 2 && meanings[(uint8_t)c->at[1]]) {
        c->at += 2;
        return meanings[(uint8_t)c->at[-1]];
    }
    int32_t high = code_unit(remaining(c));
    if (high < 0)
        return -1;
    c->at += UNICODE_ESCAPE_LEN;
    int32_t low = high >= 0xD800 && high < 0xDC00 ? code_unit(remaining(c)) : -1;
    if (low < 0xDC00 || low > 0xDFFF)
        return high;
    c->at += UNICODE_ESCAPE_LEN;
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

static bool take_string(cursor *c)
{
    if (!take(c, '"'))
        return false;
    /* A copy, which the compiler can keep in registers. */
    cursor in = *c;
    while (in.at < in.end) {
        while (json_block_is_plain(in.at, in.end))
            in.at += JSON_BLOCK_LEN;
        for (const char *block_end = json_block_end(in.at, in.end); in.at < block_end;) {
            uint8_t byte = (uint8_t)*in.at;
            if (byte == '"') {
                *c = in;
                return take(c, '"');
            }
            if (byte >= ' ' && byte != '\\') {
                in.is_strict &= byte < 0x80;
                in.at++;
                continue;
            }
            int32_t character = byte == '\\' ? take_escape(&in) : -1;
            if (character < 0)
                return false;
            in.is_strict &= !is_surrogate(character);
        }
    }
    return false;
}

static inline bool take_scalar(cursor *c)
{
    switch (peek(c)) {
    case '"':
        return take_string(c);
    case 't':
        return take_word(c, "true");
    case 'f':
        return take_word(c, "false");
    case 'n':
        return take_word(c, "null");
    default: {
        const char *start = c->at;
        if (take_number(c))
            return true;
        c->at = start;
        return take_non_finite(c);
    }
    }
}

static bool take_key(cursor *c)
{
    skip_space(c);
    if (!take_string(c))
        return false;
    skip_space(c);
    return take(c, ':');
}

/* Iterative, so that the depth of the text is never the depth of the stack. */
static bool take_value(cursor *c)
{
    char closers[JSON_SCAN_MAX_DEPTH];
    size_t depth = 0;
    for (;;) {
        skip_space(c);
        char opener = peek(c);
        bool opened = opener == '{' || opener == '[';
        if (opened) {
            if (depth == JSON_SCAN_MAX_DEPTH)
                return false;
            closers[depth++] = opener == '{' ? '}' : ']';
            c->at++;
        } else if (!take_scalar(c)) {
            return false;
        }
        for (; depth > 0; depth--, opened = false) {
            skip_space(c);
            if (!take(c, closers[depth - 1]))
                break;
        }
        if (depth == 0)
            return true;
        if ((!opened && !take(c, ',')) || (closers[depth - 1] == '}' && !take_key(c)))
            return false;
    }
}

static cursor cursor_over(span text)
{
    return (cursor){text.data, text.len ? text.data + text.len : text.data, true};
}

/* A cursor at the scan's next token. A failed scan has none. */
static cursor next_token(const json_scan *scan)
{
    cursor c = cursor_over(scan->failed ? SPAN("") : scan->rest);
    skip_space(&c);
    c.is_strict = true;
    return c;
}

static bool advance(json_scan *scan, const cursor *c, bool ok)
{
    *scan = (json_scan){.rest = remaining(c), .failed = !ok};
    return ok;
}

bool json_scan_enter(json_scan *scan, char bracket)
{
    cursor c = next_token(scan);
    if (!take(&c, bracket))
        return false;
    *scan = (json_scan){.rest = remaining(&c), .at_first = true};
    return true;
}

static bool next_before(json_scan *scan, char closer)
{
    cursor c = next_token(scan);
    if (take(&c, closer))
        return !advance(scan, &c, true);
    return advance(scan, &c, scan->at_first || take(&c, ','));
}

bool json_scan_next_item(json_scan *scan)
{
    return next_before(scan, ']');
}

bool json_scan_next_member(json_scan *scan, json_slice *key)
{
    if (!next_before(scan, '}') || !json_scan_value(scan, key))
        return false;
    cursor c = next_token(scan);
    return advance(scan, &c, json_slice_is_string(*key) && take(&c, ':'));
}

bool json_scan_value(json_scan *scan, json_slice *value)
{
    cursor c = next_token(scan);
    const char *start = c.at;
    bool ok = take_value(&c);
    *value = ok ? (json_slice){{start, (size_t)(c.at - start)}, c.is_strict} : (json_slice){0};
    return advance(scan, &c, ok);
}

bool json_scan_finish(json_scan *scan)
{
    cursor c = next_token(scan);
    return !scan->failed && c.at == c.end;
}

json_slice json_scan_member(span object, const char *name)
{
    json_scan scan = json_scan_begin(object);
    json_slice key;
    json_slice value;
    if (!json_scan_enter(&scan, '{'))
        return (json_slice){0};
    while (json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value)) {
        if (json_slice_is(key, name))
            return value;
    }
    return (json_slice){0};
}

bool json_slice_is_string(json_slice value)
{
    return value.text.len >= 2 && value.text.data[0] == '"';
}

static cursor inside_quotes(json_slice string)
{
    return cursor_over((span){string.text.data + 1, string.text.len - 2});
}

bool json_slice_is(json_slice value, const char *text)
{
    if (!json_slice_is_string(value))
        return false;
    cursor c = inside_quotes(value);
    for (; *text; text++) {
        if (!take(&c, *text) && !(*text == '/' && take_word(&c, "\\/")))
            return false;
    }
    return c.at == c.end;
}

int64_t json_slice_integer(json_slice value, int64_t fallback)
{
    /* A bound that leaves callers room to add and subtract. */
    const int64_t most = 999999999999999999;
    char text[MAX_NUMBER_LEN + 1] = "";
    if (value.text.len > 0 && value.text.len <= MAX_NUMBER_LEN)
        memcpy(text, value.text.data, value.text.len);
    int64_t number;
    return number_parse(text, -most, most, &number) ? number : fallback;
}

void json_slice_decode(json_slice value, buffer *out)
{
    if (!json_slice_is_string(value))
        return;
    cursor c = inside_quotes(value);
    /* No escape is shorter than its character. */
    char *to = buffer_reserve(out, value.text.len);
    while (c.at < c.end) {
        const char *escape = memchr(c.at, '\\', remaining(&c).len);
        size_t plain_len = (size_t)((escape ? escape : c.end) - c.at);
        to = mempcpy(to, c.at, plain_len);
        c.at += plain_len;
        /* Where there is one escape, more are often near. */
        for (const char *near_end = json_block_end(c.at, c.end); c.at < near_end;) {
            if (*c.at == '\\') {
                to += utf8_encode(to, (uint32_t)take_escape(&c));
                near_end = json_block_end(c.at, c.end);
            } else {
                *to++ = *c.at++;
            }
        }
    }
    out->len = (size_t)(to - out->data);
}

void json_scan_write(buffer *out, json_slice value)
{
    if (value.is_strict) {
        buffer_add(out, value.text);
        return;
    }
    AUTO_BUFFER buffer text = {0};
    cursor c = cursor_over(value.text);
    while (c.at < c.end) {
        const char *start = c.at;
        if (take_string(&c)) {
            text.len = 0;
            json_slice_decode((json_slice){.text = {start, (size_t)(c.at - start)}}, &text);
            json_text_quote(out, buffer_span(&text));
        } else if (take_non_finite(&c)) {
            buffer_add_text(out, "null");
        } else if (take_scalar(&c)) {
            buffer_append(out, start, (size_t)(c.at - start));
        } else if (!is_space(*c.at++)) {
            buffer_append(out, start, 1);
        }
    }
}
