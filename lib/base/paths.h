/* Where cellbridge keeps things, in a checkout or installed. The caller frees each result. */
#pragma once

/* Where every sandbox sees the runtime folder. */
#define PATHS_RUNTIME_MOUNT "/.cellbridge"

/* In a sandbox: its memory limit in bytes. */
#define PATHS_MEMORY_LIMIT "/sys/fs/cgroup/memory.max"

/* This program's own file. */
char *paths_executable(void);

/* A path beneath lib/cellbridge: a program such as "cellbridge-server", "runtime", or
 * "recipes" for the sources of the shipped templates. */
char *paths_lib(const char *name);

/* $CELLBRIDGE_STATE_DIR; else /var/lib/cellbridge for root, else cellbridge in $XDG_STATE_HOME. */
char *paths_state_dir(void);

/* The built templates: $CELLBRIDGE_TEMPLATE_DIR; else build/templates in a checkout; else
 * /var/lib/cellbridge/templates for root, else cellbridge/templates in $XDG_DATA_HOME. */
char *paths_template_dir(void);
