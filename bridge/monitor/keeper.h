/* A keeper starts the sandboxes of one template version. It is PID 1 of a pid namespace, keeps two
 * zygotes running in it, one for Python kernels and one for supervisors, and forks a shim for each
 * sandbox. The zygotes can enter those sandboxes, and see no process of the host. */
#pragma once

#include "monitor/request.h"

/* Answers MONITOR_KEEPER, in a child of the monitor, whose own child becomes the keeper. */
void keeper_start(const monitor_config *config, const json_t *request, int connection);
