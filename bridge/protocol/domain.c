#include "protocol/domain.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_NAME_LEN = 253, MAX_LABEL_LEN = 63 };

static bool copy_labels(span text, char *name)
{
    size_t label = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c == '.' && i > label)
            label = i + 1;
        else if ((!isalnum(c) && c != '-' && c != '_') || i - label >= MAX_LABEL_LEN)
            return false;
        name[i] = (char)tolower(c);
    }
    /* Resolvers take 127.1 and 0x7f000001 for addresses. */
    return label < text.len && !isdigit((unsigned char)name[label]);
}

bool domain_read(span text, char name[DOMAIN_SIZE])
{
    if (text.len > 0 && text.data[text.len - 1] == '.')
        text.len--;
    bool is_name = text.len <= MAX_NAME_LEN && copy_labels(text, name);
    name[is_name ? text.len : 0] = '\0';
    return is_name;
}

bool domain_read_pattern(span text, char pattern[DOMAIN_SIZE])
{
    size_t prefix_len = span_starts_with(text, "*.") ? 2 : 0;
    char name[DOMAIN_SIZE];
    return domain_read(span_after(text, prefix_len), name) &&
           snprintf(pattern, DOMAIN_SIZE, "%s%s", prefix_len ? "*." : "", name) < DOMAIN_SIZE;
}

json_t *domain_find(const json_t *by_pattern, const char *name)
{
    json_t *found = json_object_get(by_pattern, name);
    for (const char *dot = name; !found && (dot = strchr(dot, '.')); dot++) {
        char wildcard[DOMAIN_SIZE + 1];
        snprintf(wildcard, sizeof wildcard, "*%s", dot);
        found = json_object_get(by_pattern, wildcard);
    }
    return found;
}
