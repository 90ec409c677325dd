/* The requests that work on what sandboxes have written. Only the monitor can read all of that. */
#pragma once

#include "monitor/request.h"

/* Each answers the call of its name in protocol/monitor.h, or gives NULL. */
json_t *storage_forget_variables(const monitor_config *config, const json_t *request, error *err);
json_t *storage_disk_usage(const monitor_config *config, const json_t *request, error *err);
json_t *storage_remove(const monitor_config *config, const json_t *request, error *err);

/* Makes it if it is missing, and opens it. */
int storage_make_folder(const monitor_config *config, const folder_name *name, error *err);

/* Keeps the template version for as long as the folder exists. */
MUST_CHECK bool storage_pin(const monitor_config *config, const folder_name *folder,
                            const template *t, error *err);
