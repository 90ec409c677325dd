#include "network/mask.h"

#include <ctype.h>

/* A shorter one could be a word of plain text. */
enum { MIN_WORD_LEN = 16 };

void mask_release(mask *m)
{
    json_decref(m->forms);
    buffer_release(&m->held);
}

static span form_at(const mask *m, size_t index)
{
    return span_of(json_string_value(json_array_get(m->forms, index)) ?: "");
}

static void add_form(mask *m, buffer *form)
{
    size_t i = 0;
    for (; form_at(m, i).len >= form->len; i++) {
        if (span_equal(form_at(m, i), buffer_span(form)))
            return;
    }
    json_array_insert_new(m->forms, i, json_stringn_nocheck(form->data, form->len));
}

static void add_forms(mask *m, span secret)
{
    /* The characters that get a backslash; NULL for percent signs instead. */
    static const char *const escaped[] = {"", "\"\\", "\"\\/", NULL};
    m->forms = m->forms ?: json_array();
    for (size_t i = 0; secret.len > 0 && i < ARRAY_LEN(escaped); i++) {
        AUTO_BUFFER buffer form = {0};
        for (const char *c = secret.data; c < secret.data + secret.len; c++) {
            if (escaped[i] && strchr(escaped[i], *c))
                buffer_add_text(&form, "\\");
            if (escaped[i] || isalnum((unsigned char)*c) || strchr("-._~", *c))
                buffer_append(&form, c, 1);
            else
                buffer_printf(&form, "%%%02X", (unsigned char)*c);
        }
        add_form(m, &form);
    }
}

/* A site drops the spaces around a header, and may quote only the token of "Bearer TOKEN". */
void mask_add_secret(mask *m, const char *secret)
{
    span whole = span_of(secret + strspn(secret, " "));
    while (whole.len > 0 && whole.data[whole.len - 1] == ' ')
        whole.len--;
    add_forms(m, whole);
    const char *space = memrchr(whole.data, ' ', whole.len);
    span last_word = span_after(whole, space ? (size_t)(space + 1 - whole.data) : 0);
    if (last_word.len >= MIN_WORD_LEN)
        add_forms(m, last_word);
}

void mask_write(mask *m, span bytes, buffer *out)
{
    size_t longest = form_at(m, 0).len;
    buffer_add(longest ? &m->held : out, bytes);
    if (m->held.len == 0)
        return;
    char *end = m->held.data + m->held.len;
    for (size_t i = 0; i < json_array_size(m->forms); i++) {
        span form = form_at(m, i);
        for (char *at = m->held.data; (at = memmem(at, (size_t)(end - at), form.data, form.len));
             at += form.len)
            memset(at, '*', form.len);
    }
    size_t clear = m->held.len;
    while (clear > 0 && m->held.len - clear + 1 < longest &&
           !iscntrl((unsigned char)m->held.data[clear - 1]))
        clear--;
    buffer_append(out, m->held.data, clear);
    buffer_consume(&m->held, clear);
}

void mask_flush(mask *m, buffer *out)
{
    buffer_add(out, buffer_span(&m->held));
    buffer_clear(&m->held);
}
