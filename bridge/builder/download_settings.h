/* Lends a build the operator's settings for proxies, package indexes and certificates. They may
 * hold passwords, so none of them is kept in the template. */
#pragma once

#include "builder/build_container.h"

#include <jansson.h>

enum { DOWNLOAD_SETTINGS_MAX_INPUTS = 8 };

/* The folders that the settings name. */
typedef struct {
    build_container_input inputs[DOWNLOAD_SETTINGS_MAX_INPUTS];
    size_t input_count;
} download_settings;

/* Adds the variables to env, and copies the files that they name to the root's scratch folder. */
MUST_CHECK bool download_settings_collect(download_settings *settings, int root_fd, json_t *env,
                                          error *err);
void download_settings_release(download_settings *settings);
