/* The requests that give a folder the files of another, or carry them as a stream. */
#pragma once

#include "monitor/request.h"

/* Each answers the call of its name in protocol/monitor.h. The caller has a mount namespace of its
 * own. */
json_t *copies_copy(const monitor_config *config, const json_t *request, error *err);
void copies_pack(const monitor_config *config, const json_t *request, int connection);
void copies_unpack(const monitor_config *config, const json_t *request, int connection);
void copies_pack_volume(const monitor_config *config, const json_t *request, int connection);
void copies_unpack_volume(const monitor_config *config, const json_t *request, int connection);
