#include "server/builds/substitution.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { MAX_DEPTH = 8 };

typedef struct {
    const char *rest;
    const json_t *env;
    buffer out;
} reader;

static bool read_word(reader *r, int depth, bool is_wanted, error *err);

static const char *read_value(reader *r)
{
    size_t len = strspn(r->rest, NAME_CHARACTERS);
    r->rest += len;
    return json_string_value(json_object_getn(r->env, r->rest - len, len));
}

static bool skip(reader *r, char expected)
{
    bool is_there = *r->rest == expected;
    r->rest += is_there;
    return is_there;
}

/* What follows "${". */
static bool read_braces(reader *r, int depth, bool is_wanted, error *err)
{
    const char *value = read_value(r);
    bool is_set = skip(r, ':') ? value && *value : value != NULL;
    bool replaces = skip(r, '+');
    if ((replaces || skip(r, '-')) &&
        !read_word(r, depth + 1, is_wanted && replaces == is_set, err))
        return false;
    if (is_wanted && is_set && !replaces)
        buffer_add_text(&r->out, value);
    return skip(r, '}') ||
           error_set(err, ERR_INVALID,
                     "a variable is written $NAME, ${NAME}, ${NAME:-WORD} or ${NAME:+WORD}, and a "
                     "dollar sign \\$");
}

static bool read_word(reader *r, int depth, bool is_wanted, error *err)
{
    if (depth > MAX_DEPTH)
        return error_set(err, ERR_INVALID, "variables are nested more than %d deep", MAX_DEPTH);
    while (*r->rest && (depth == 0 || *r->rest != '}')) {
        span piece = {r->rest++, 1};
        if (*piece.data == '\\' && skip(r, '$')) {
            piece = SPAN("$");
        } else if (*piece.data == '$' && skip(r, '{')) {
            piece.len = 0;
            if (!read_braces(r, depth, is_wanted, err))
                return false;
        } else if (*piece.data == '$' && (isalpha((unsigned char)*r->rest) || *r->rest == '_')) {
            piece = span_of(read_value(r) ?: "");
        }
        if (is_wanted)
            buffer_add(&r->out, piece);
        if (r->out.len > SUBSTITUTION_MAX_LEN)
            return error_set(err, ERR_TOO_LARGE, "a value is over %d bytes", SUBSTITUTION_MAX_LEN);
    }
    return true;
}

char *substitute(const char *text, const json_t *env, error *err)
{
    reader r = {text, env, {0}};
    if (read_word(&r, 0, true, err))
        return buffer_take_string(&r.out);
    buffer_release(&r.out);
    return NULL;
}
