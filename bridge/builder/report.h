/* Shows on standard error how a build is going. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

void report_line(const char *format, ...) PRINTF_LIKE(1);

/* Passes a step's output on, less its control characters and pip's noise. A terminal shows only the
 * latest line, and the end of the output if the step fails. */
typedef struct {
    int input_fd; /* for the step to write to */
    int log_fd;
    pid_t pid;
} report_relay;

MUST_CHECK bool report_relay_start(report_relay *relay, error *err);
void report_relay_finish(report_relay *relay, bool succeeded);
