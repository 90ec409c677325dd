/* Starts the program that serves one volume's files: see protocol/volume.h. */
#pragma once

#include "monitor/request.h"

/* For a child of the monitor, which lasts as long as that program. The connection is the channel.
 * If it cannot, each call that has come on the channel gets the error. */
void volume_service_start(const monitor_config *config, const json_t *request, int connection);
