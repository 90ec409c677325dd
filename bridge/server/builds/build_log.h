/* A build's log, in memory. Entries keep their positions, so a reader's offset stays good. */
#pragma once

#include "base/json.h"

typedef struct build_log build_log;

typedef enum { BUILD_LOG_DEBUG, BUILD_LOG_INFO, BUILD_LOG_WARN, BUILD_LOG_ERROR } build_log_level;

build_log *build_log_new(void);
void build_log_free(build_log *log);

/* What follows belongs to this step: "base", a number from 1, or "finalize". */
void build_log_begin_step(build_log *log, const char *step);
const char *build_log_step(const build_log *log);

void build_log_say(build_log *log, build_log_level level, const char *format, ...) PRINTF_LIKE(3);

/* What a step prints, in any pieces. Once the log is full, only each step's last lines are kept. */
void build_log_add_output(build_log *log, span bytes);
/* Returns the step's last lines, until the next step begins. */
const char *build_log_end_output(build_log *log);

MUST_CHECK bool build_log_parse_level(const char *name, build_log_level *level, error *err);

/* A new array of E2B's entries, of that level or a higher one. */
json_t *build_log_read(const build_log *log, build_log_level lowest, size_t offset, size_t limit);
