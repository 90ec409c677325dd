#include "server/api/desktop/rfb_filter.h"

/* The version, the security type "none", and a flag that may be anything. */
static const char GREETING[] = "RFB 003.008\n\x01";
enum { GREETING_LEN = sizeof GREETING };

typedef struct {
    uint8_t type;
    uint8_t head_len;
    uint8_t count_len; /* the head's last bytes may count the items that follow it */
    uint8_t item_len;
    bool only_looks;
} message_form;

static const message_form forms[] = {
    {0, 20, .only_looks = true},       /* SetPixelFormat */
    {2, 4, 2, 4, .only_looks = true},  /* SetEncodings */
    {3, 10, .only_looks = true},       /* FramebufferUpdateRequest */
    {4, 8, .only_looks = false},       /* KeyEvent */
    {5, 6, .only_looks = false},       /* PointerEvent */
    {6, 8, 4, 1, .only_looks = false}, /* ClientCutText */
};

void rfb_filter_release(rfb_filter *f)
{
    buffer_release(&f->partial);
}

static bool pass_greeting(rfb_filter *f, span *bytes, buffer *out, error *err)
{
    for (; f->greeted_len < GREETING_LEN && bytes->len > 0; f->greeted_len++) {
        if (GREETING[f->greeted_len] && bytes->data[0] != GREETING[f->greeted_len])
            return error_set(err, ERR_INVALID, "the viewer must speak RFB 3.8, with no password");
        buffer_add(out, span_head(*bytes, 1));
        *bytes = span_after(*bytes, 1);
    }
    return true;
}

static const message_form *form_of(uint8_t type, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        if (forms[i].type == type)
            return &forms[i];
    }
    error_format(err, ERR_INVALID, "RFB messages of type %d are not taken", type);
    return NULL;
}

/* Of what follows the head; 0 while the head is not all there. */
static uint64_t body_len(const message_form *form, span bytes)
{
    uint64_t count = 0;
    for (size_t i = form->count_len; i > 0 && bytes.len >= form->head_len; i--)
        count = count << 8 | (uint8_t)bytes.data[form->head_len - i];
    /* The extended clipboard, which noVNC speaks, gives its length as a negative number. */
    if (count > INT32_MAX)
        count = (UINT64_C(1) << 32) - count;
    return count * form->item_len;
}

bool rfb_filter_feed(rfb_filter *f, span bytes, bool takes_input, buffer *out, error *err)
{
    if (!pass_greeting(f, &bytes, out, err))
        return false;
    buffer_add(&f->partial, bytes);
    while (f->partial.len > 0) {
        span rest = buffer_span(&f->partial);
        const message_form *form = form_of((uint8_t)rest.data[0], err);
        if (!form)
            return false;
        if (body_len(form, rest) > RFB_MAX_CLIPBOARD_LEN)
            return error_set(err, ERR_TOO_LARGE, "the clipboard may hold at most 1 MiB");
        size_t len = form->head_len + body_len(form, rest);
        if (rest.len < len)
            break;
        if (form->only_looks || takes_input)
            buffer_add(out, span_head(rest, len));
        buffer_consume(&f->partial, len);
    }
    return true;
}
