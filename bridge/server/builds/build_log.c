#include "server/builds/build_log.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_OUTPUT_LINES = 10 * 1000,
    MAX_OUTPUT_BYTES = MIB,
    MAX_LINE_LEN = 4 * KIB,
    TAIL_LEN = 700,
    STEP_SIZE = 12,
};

typedef struct {
    int64_t time_us;
    build_log_level level;
    char step[STEP_SIZE];
    char *message;
} entry;

struct build_log {
    buffer entries;
    size_t output_lines;
    size_t output_bytes;
    char step[STEP_SIZE];
    buffer line; /* not yet ended */
    bool follows_return;
    buffer tail;
    bool has_left_out; /* of this step's output */
};

static const char *const level_names[] = {"debug", "info", "warn", "error"};

build_log *build_log_new(void)
{
    return xalloc(sizeof(build_log));
}

static const entry *entry_at(const build_log *log, size_t index)
{
    return index < log->entries.len / sizeof(entry) ? (entry *)log->entries.data + index : NULL;
}

void build_log_free(build_log *log)
{
    for (size_t i = 0; entry_at(log, i); i++)
        free(entry_at(log, i)->message);
    buffer_release(&log->entries);
    buffer_release(&log->line);
    buffer_release(&log->tail);
    free(log);
}

void build_log_begin_step(build_log *log, const char *step)
{
    snprintf(log->step, sizeof log->step, "%s", step);
    buffer_clear(&log->tail);
}

const char *build_log_step(const build_log *log)
{
    return log->step;
}

void build_log_say(build_log *log, build_log_level level, const char *format, ...)
{
    char text[MAX_LINE_LEN + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    entry e = {clock_epoch_ns() / 1000, level, .message = xstrdup(text)};
    memcpy(e.step, log->step, sizeof e.step);
    buffer_append(&log->entries, &e, sizeof e);
}

static void end_line(build_log *log)
{
    if (log->line.len == 0)
        return;
    bool is_full = log->output_lines >= MAX_OUTPUT_LINES || log->output_bytes >= MAX_OUTPUT_BYTES;
    if (!is_full) {
        log->output_lines++;
        log->output_bytes += log->line.len;
        build_log_say(log, BUILD_LOG_INFO, "%s", buffer_string(&log->line));
    } else if (!TAKE_VALUE(log->has_left_out, true)) {
        build_log_say(log, BUILD_LOG_WARN, "The log is full. Of this step, only the end follows.");
        buffer_clear(&log->tail);
    }
    buffer_add_text(&log->tail, log->tail.len > 0 ? "\n" : "");
    buffer_add(&log->tail, buffer_span(&log->line));
    if (log->tail.len > TAIL_LEN)
        buffer_consume(&log->tail, log->tail.len - TAIL_LEN);
    buffer_clear(&log->line);
}

/* A progress bar writes each state over the last, and only the final one is kept. */
void build_log_add_output(build_log *log, span bytes)
{
    for (const char *byte = bytes.data; byte < bytes.data + bytes.len; byte++) {
        bool starts_over = TAKE_VALUE(log->follows_return, *byte == '\r');
        if (*byte == '\n' || log->line.len == MAX_LINE_LEN)
            end_line(log);
        if (*byte == '\n' || *byte == '\r' || *byte == '\0')
            continue;
        if (starts_over)
            buffer_clear(&log->line);
        buffer_append(&log->line, byte, 1);
    }
}

const char *build_log_end_output(build_log *log)
{
    end_line(log);
    if (TAKE_VALUE(log->has_left_out, false))
        build_log_say(log, BUILD_LOG_INFO, "%s", buffer_string(&log->tail));
    return buffer_string(&log->tail);
}

bool build_log_parse_level(const char *name, build_log_level *level, error *err)
{
    for (*level = BUILD_LOG_DEBUG; *level <= BUILD_LOG_ERROR; ++*level) {
        if (strcmp(name, level_names[*level]) == 0)
            return true;
    }
    return error_set(err, ERR_INVALID, "level is debug, info, warn or error");
}

json_t *build_log_read(const build_log *log, build_log_level lowest, size_t offset, size_t limit)
{
    json_t *rows = json_array();
    const entry *e;
    for (size_t i = 0, seen = 0; json_array_size(rows) < limit && (e = entry_at(log, i)); i++) {
        if (e->level < lowest || seen++ < offset)
            continue;
        char time[CLOCK_TEXT_SIZE];
        json_array_append_new(
            rows, json_pack("{ss so ss ss*}", "timestamp", clock_format_us(e->time_us, time),
                            "message", json_from_text(span_of(e->message)), "level",
                            level_names[e->level], "step", *e->step ? e->step : NULL));
    }
    return rows;
}
