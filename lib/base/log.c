#include "base/log.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json_text.h"

#include <stdarg.h>

void log_line(int fd, const char *level, const char *event, ...)
{
    AUTO_BUFFER buffer line = {0};
    char now[CLOCK_TEXT_SIZE];
    buffer_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"event\":\"%s\"",
                  clock_format_us(clock_epoch_ns() / 1000, now), level, event);
    va_list args;
    va_start(args, event);
    for (const char *key; (key = va_arg(args, const char *));) {
        const char *value = va_arg(args, const char *);
        buffer_printf(&line, ",\"%s\":", key);
        json_text_quote(&line, span_of(value ? value : ""));
    }
    va_end(args);
    buffer_add_text(&line, "}\n");
    /* A log that cannot be written has nowhere to say so. */
    file_write_all(fd, buffer_span(&line), NULL);
}
