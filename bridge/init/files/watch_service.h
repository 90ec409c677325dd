/* The methods of E2B's filesystem.Filesystem that watch: by a stream, or by polling. */
#pragma once

#include "init/call.h"

typedef struct watcher_table watcher_table;

watcher_table *watcher_table_new(void);

init_handler watch_service_stream, watch_service_create, watch_service_collect,
    watch_service_remove;
