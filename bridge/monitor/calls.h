/* The table of the monitor's calls: see protocol/monitor.h. */
#pragma once

#include "monitor/request.h"

/* Reads one call and answers it, or leaves that to a child. The connection is borrowed. */
void calls_answer(const monitor_config *config, int connection);
