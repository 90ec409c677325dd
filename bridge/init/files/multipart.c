#include "init/files/multipart.h"

#include "base/alloc.h"

#include <strings.h>

enum { MAX_HEADERS_LEN = 32 * KIB, MAX_BOUNDARY_LEN = 200 };

typedef enum { IN_PREAMBLE, AT_BOUNDARY, IN_CONTENT, IN_EPILOGUE } multipart_state;

struct multipart {
    const multipart_handlers *handlers;
    void *data;
    char *delimiter; /* CR LF "--" boundary */
    multipart_state state;
    buffer pending;
};

/* What browsers and HTTP libraries put in a quoted name for the characters that would break it.
 * None escapes "%" itself, so other percent signs, and lone backslashes, are just themselves. */
static const struct {
    const char *text;
    char character;
} escapes[] = {
    {"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}, {"%09", '\t'}, {"\\\"", '"'}, {"\\\\", '\\'},
};

/* Appends one character of a quoted value, and returns what follows it. */
static const char *unescape_one(const char *text, buffer *out)
{
    for (size_t i = 0; i < ARRAY_LEN(escapes); i++) {
        size_t len = strlen(escapes[i].text);
        if (strncmp(text, escapes[i].text, len) == 0) {
            buffer_append(out, &escapes[i].character, 1);
            return text + len;
        }
    }
    buffer_append(out, text, 1);
    return text + 1;
}

static const char *read_value(const char *text, buffer *out)
{
    if (*text != '"') {
        size_t len = strcspn(text, "; \t\r");
        buffer_append(out, text, len);
        return text + len;
    }
    for (text++; *text && *text != '"' && *text != '\r';)
        text = unescape_one(text, out);
    return text;
}

/* The value of a "; key=value" on the line that header begins, for the caller to free, or NULL. */
static char *parameter(const char *header, const char *key)
{
    while (*(header += strcspn(header, ";\r")) == ';') {
        const char *name = header + 1 + strspn(header + 1, " \t");
        size_t name_len = strcspn(name, "=;\r");
        header = name + name_len;
        if (*header != '=')
            continue;
        AUTO_BUFFER buffer value = {0};
        header = read_value(header + 1, &value);
        if (name_len == strlen(key) && strncasecmp(name, key, name_len) == 0)
            return buffer_take_string(&value);
    }
    return NULL;
}

multipart *multipart_new(const char *content_type, const multipart_handlers *handlers, void *data,
                         error *err)
{
    AUTO_FREE char *boundary = parameter(content_type, "boundary");
    if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY_LEN) {
        error_set(err, ERR_INVALID, "a multipart Content-Type needs a boundary of 1 to %d bytes",
                  MAX_BOUNDARY_LEN);
        return NULL;
    }
    multipart *m = xalloc(sizeof *m);
    *m = (multipart){handlers, data, .delimiter = xasprintf("\r\n--%s", boundary)};
    /* The first boundary needs no line break before it. */
    buffer_add_text(&m->pending, "\r\n");
    return m;
}

void multipart_free(multipart *m)
{
    if (!m)
        return;
    buffer_release(&m->pending);
    free(m->delimiter);
    free(m);
}

/* Passes on all that cannot be the start of a delimiter. */
static bool scan_content(multipart *m, error *err)
{
    span pending = buffer_span(&m->pending), delimiter = span_of(m->delimiter);
    const char *found = memmem(pending.data, pending.len, delimiter.data, delimiter.len);
    size_t safe_len = pending.len > delimiter.len ? pending.len - delimiter.len : 0;
    span content = span_head(pending, found ? (size_t)(found - pending.data) : safe_len);
    if (m->state == IN_CONTENT && content.len > 0 &&
        !m->handlers->on_content(m->data, content, err))
        return false;
    buffer_consume(&m->pending, content.len + (found ? delimiter.len : 0));
    if (found)
        m->state = AT_BOUNDARY;
    return true;
}

static bool begin_part(multipart *m, span header_bytes, error *err)
{
    AUTO_FREE char *headers = xstrndup(header_bytes.data, header_bytes.len);
    const char *disposition = strcasestr(headers, "\r\nContent-Disposition:");
    AUTO_FREE char *name = disposition ? parameter(disposition + 2, "name") : NULL;
    if (!name || strlen(headers) != header_bytes.len || headers[strspn(headers, " \t")] != '\r')
        return error_set(err, ERR_INVALID, "a part of the form lacks a Content-Disposition name");
    AUTO_FREE char *filename = parameter(disposition + 2, "filename");
    return m->handlers->on_part(m->data, name, filename, err);
}

/* After a delimiter comes "--", or else the headers of a part and a blank line. */
static bool scan_headers(multipart *m, error *err)
{
    span pending = span_head(buffer_span(&m->pending), MAX_HEADERS_LEN);
    if (span_starts_with(pending, "--")) {
        m->state = IN_EPILOGUE;
        return true;
    }
    span blank_line = SPAN("\r\n\r\n");
    const char *end = memmem(pending.data, pending.len, blank_line.data, blank_line.len);
    if (!end)
        return pending.len < MAX_HEADERS_LEN ||
               error_set(err, ERR_INVALID, "a part's headers are past %d bytes", MAX_HEADERS_LEN);
    span headers = span_head(pending, (size_t)(end - pending.data));
    if (!begin_part(m, headers, err))
        return false;
    buffer_consume(&m->pending, headers.len + blank_line.len);
    m->state = IN_CONTENT;
    return true;
}

bool multipart_feed(multipart *m, span bytes, error *err)
{
    buffer_add(&m->pending, bytes);
    while (m->state != IN_EPILOGUE) {
        multipart_state before = m->state;
        if (!(before == AT_BOUNDARY ? scan_headers(m, err) : scan_content(m, err)))
            return false;
        if (m->state == before)
            return true;
    }
    buffer_clear(&m->pending);
    return true;
}

bool multipart_finish(const multipart *m, error *err)
{
    return m->state == IN_EPILOGUE ||
           error_set(err, ERR_INVALID, "the multipart body ends before its closing boundary");
}
