/* One JSON line per event. Never pass a secret. */
#pragma once

/* Writes to fd. The arguments after event are string pairs, key then value, ended by NULL. */
__attribute__((sentinel)) void log_line(int fd, const char *level, const char *event, ...);

/* log_info("sandbox_created", "sandbox", id, "template", name), to standard error. */
#define log_info(...) log_line(2, "info", __VA_ARGS__, NULL)
#define log_warning(...) log_line(2, "warning", __VA_ARGS__, NULL)
#define log_error(...) log_line(2, "error", __VA_ARGS__, NULL)
