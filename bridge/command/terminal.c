#include "command/terminal.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <unistd.h>

enum { DELETE_CHARACTER = 0x7F, FIRST_AFTER_C1 = 0xA0, MAX_MESSAGE_BYTES = 8192 };

#define SEQUENCE_START "\x1B["

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

/* Appends one character, and returns the text after it. */
static span take_character(buffer *out, span text, const char *kept_controls)
{
    uint32_t character;
    size_t len = utf8_decode(text, &character);
    bool is_control =
        character < ' ' || (character >= DELETE_CHARACTER && character < FIRST_AFTER_C1);
    utf8_append(out, is_control && !is_one_of(text.data[0], kept_controls) ? '?' : character);
    return span_after(text, len);
}

/* Keeps a sequence that colours, clears the line or moves up, and drops any other. */
static span take_sequence(buffer *out, span text)
{
    size_t len = strlen(SEQUENCE_START);
    bool is_standard = true;
    for (; len < text.len && is_one_of(text.data[len], "0123456789;:<=>?"); len++)
        is_standard &= !is_one_of(text.data[len], "<=>?");
    if (len == text.len || text.data[len] < '@' || text.data[len] > '~')
        return take_character(out, text, "");
    if (is_standard && is_one_of(text.data[len], "mKA"))
        buffer_add(out, span_head(text, len + 1));
    return span_after(text, len + 1);
}

void terminal_plain(buffer *out, span text)
{
    while (text.len > 0)
        text = take_character(out, text, "");
}

void terminal_write(FILE *out, span text)
{
    AUTO_BUFFER buffer safe = {0};
    if (isatty(fileno(out))) {
        while (text.len > 0)
            text = span_starts_with(text, SEQUENCE_START) ? take_sequence(&safe, text)
                                                          : take_character(&safe, text, "\b\t\n\r");
        text = buffer_span(&safe);
    }
    /* The two outputs may share a terminal, where order matters. */
    if (out == stderr)
        fflush(stdout);
    fwrite(text.data, 1, text.len, out);
}

void terminal_say(const char *format, ...)
{
    char message[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    AUTO_BUFFER buffer safe = {0};
    for (span rest = span_of(message); rest.len > 0;)
        rest = take_character(&safe, rest, "\n");
    fflush(stdout);
    fprintf(stderr, "%s\n", buffer_string(&safe));
}
