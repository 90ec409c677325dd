#include "cli/progress.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "cli/units.h"
#include "command/terminal.h"

#include <stdio.h>
#include <unistd.h>

enum { REDRAW_MS = 100, BAR_COLUMNS = 24, LABEL_COLUMNS = 22 };

progress progress_begin(const char *label, int64_t total_bytes, bool is_wanted)
{
    return (progress){
        .label = label,
        .total_bytes = total_bytes,
        .started_ms = clock_monotonic_ms(),
        .is_shown = is_wanted && isatty(STDERR_FILENO),
    };
}

static void draw(progress *p)
{
    static const char full_bar[BAR_COLUMNS + 1] = "========================";
    p->drawn_ms = clock_monotonic_ms();
    int percent =
        p->done_bytes < p->total_bytes ? (int)(100 * p->done_bytes / p->total_bytes) : 100;
    int64_t bytes_per_s = 1000 * p->done_bytes / (p->drawn_ms - p->started_ms + 1);
    AUTO_BUFFER buffer label = {0};
    terminal_plain(&label, span_of(p->label));
    label.len = utf8_whole_len(span_head(buffer_span(&label), LABEL_COLUMNS));
    fprintf(stderr, "\r%-*s [%-*.*s] %3d%% %9s %9s/s", LABEL_COLUMNS, buffer_string(&label),
            BAR_COLUMNS, percent * BAR_COLUMNS / 100, full_bar, percent,
            units_size(p->done_bytes).text, units_size(bytes_per_s).text);
}

void progress_advance(progress *p, int64_t bytes)
{
    p->done_bytes += bytes;
    if (p->is_shown && clock_monotonic_ms() - p->drawn_ms >= REDRAW_MS)
        draw(p);
}

void progress_end(progress *p)
{
    if (!p->is_shown)
        return;
    draw(p);
    fputc('\n', stderr);
}
