/* Starts the program that reads a hibernated sandbox's history, so that no other has to
 * parse it. */
#pragma once

#include "monitor/request.h"

/* Answers MONITOR_HISTORY, in a process and a mount namespace of its own. */
void history_reader_start(const monitor_config *config, const json_t *request, int connection);
