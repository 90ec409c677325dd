#include "network/http_head.h"

#include <ctype.h>
#include <strings.h>

static int on_begin(http_parser *parser)
{
    http_head *h = (http_head *)parser;
    buffer_clear(&h->start);
    buffer_clear(&h->fields);
    h->text_count = 0;
    h->is_whole = false;
    return 0;
}

static bool is_printable(unsigned char c)
{
    return c == '\t' || !iscntrl(c);
}

static bool is_in_token(unsigned char c)
{
    return isgraph(c) && !strchr("\"(),/:;<=>?@[\\]{}", c);
}

static bool is_in_target(unsigned char c)
{
    return c != ' ' && !iscntrl(c);
}

static int add(buffer *text, const char *piece, size_t len, bool (*is_valid)(unsigned char c))
{
    for (size_t i = 0; i < len; i++) {
        if (!is_valid((unsigned char)piece[i]))
            return -1;
    }
    buffer_append(text, piece, len);
    return 0;
}

static int on_target(http_parser *parser, const char *piece, size_t len)
{
    return add(&((http_head *)parser)->start, piece, len, is_in_target);
}

static int on_reason(http_parser *parser, const char *piece, size_t len)
{
    return add(&((http_head *)parser)->start, piece, len, is_printable);
}

static int add_to_field(http_head *h, bool is_value, const char *piece, size_t len)
{
    if (h->is_whole)
        return 0;
    if (h->text_count % 2 == is_value) {
        buffer_append(&h->fields, "", 1);
        h->text_count++;
    }
    return add(&h->fields, piece, len, is_value ? is_printable : is_in_token);
}

static int on_name(http_parser *parser, const char *piece, size_t len)
{
    return add_to_field((http_head *)parser, false, piece, len);
}

static int on_value(http_parser *parser, const char *piece, size_t len)
{
    return add_to_field((http_head *)parser, true, piece, len);
}

http_parser_settings http_head_settings(void)
{
    return (http_parser_settings){.on_message_begin = on_begin,
                                  .on_url = on_target,
                                  .on_status = on_reason,
                                  .on_header_field = on_name,
                                  .on_header_value = on_value};
}

void http_head_release(http_head *h)
{
    buffer_release(&h->start);
    buffer_release(&h->fields);
}

bool http_head_next(http_head *h, http_head_field *field)
{
    const char *at = field->value ? strchr(field->value, '\0') : buffer_string(&h->fields);
    const char *end = h->fields.data + h->fields.len;
    const char *name_end = at < end ? strchr(at + 1, '\0') : end;
    if (name_end >= end)
        return false;
    *field = (http_head_field){at + 1, name_end + 1};
    return true;
}

const char *http_head_get(http_head *h, const char *name)
{
    const char *value = NULL;
    for (http_head_field field = {0}; http_head_next(h, &field);) {
        if (strcasecmp(field.name, name) == 0)
            value = value ? "," : field.value;
    }
    return value;
}

void http_head_read_host(http_head *h, char domain[DOMAIN_SIZE])
{
    const char *host = http_head_get(h, "Host") ?: "";
    const char *port = strchrnul(host, ':');
    bool is_plain = !*port || !port[1 + strspn(port + 1, "0123456789")];
    domain_read((span){host, is_plain ? (size_t)(port - host) : 0}, domain);
}
