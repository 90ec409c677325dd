/* A stack of layers on its template, as a detached mount that shows the ids of one slot. The caller
 * has a mount namespace of its own, in which it opened the store and every other folder. */
#pragma once

#include "monitor/layer_store.h"

/* An empty file in the folder of a sandbox or a snapshot that has a stack. */
#define LAYER_MARK "layered"

typedef struct {
    const monitor_config *config;
    const template *template;
    int store;
    uint32_t slot;
    layer_stack stack;
} layer_view;

/* Reads the stack of the folder `dir`. */
MUST_CHECK bool layer_view_load(layer_view *v, const folder_name *folder, int dir, error *err);

/* Read-only. `writable` is from disk_open, and its files go on top; or it is -1. */
int layer_view_open(const layer_view *v, int writable, error *err);

/* With writable/files as the upper layer: see mounts_open_overlay. */
int layer_view_mount(const layer_view *v, int writable, bool is_volatile, error *err);

/* The same for the sandbox in `dir`, ready to run on. */
int layer_view_mount_root(const monitor_config *config, const template *t,
                          const folder_name *folder, int dir, int writable, error *err);

/* Empties the checkpoints' folder beneath root/path. */
MUST_CHECK bool layer_view_remove_checkpoints(int root, const char *path, error *err);
