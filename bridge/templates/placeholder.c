#include "templates/placeholder.h"

#include "base/buffer.h"

char *placeholder_fill(const char *text, const char *placeholder, const char *value)
{
    buffer filled = {0};
    for (const char *found; (found = strstr(text, placeholder));) {
        buffer_append(&filled, text, (size_t)(found - text));
        buffer_add_text(&filled, value);
        text = found + strlen(placeholder);
    }
    buffer_add_text(&filled, text);
    return buffer_take_string(&filled);
}
