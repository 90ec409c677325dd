/* The read-only layers that forks and snapshots share, and the record of who uses which. Root
 * mounts them, so their folder has an owner that the server cannot act as.
 * docs/internals/formats.md has the format.
 *
 * A layer stays for as long as some folder's stack names it. A folder is made before its stack, and
 * removed after its layers, so removing what a crash has left takes those too. */
#pragma once

#include "monitor/request.h"

#define LAYER_FILES "files"
#define LAYER_LINKS "links.tar"

/* Each layer slows the search for a missing file, and Linux takes only 255 bytes of their names. */
enum { LAYER_STACK_MAX = 8, LAYER_NAME_SIZE = 33 };

typedef struct {
    size_t count;
    char names[LAYER_STACK_MAX][LAYER_NAME_SIZE]; /* from the bottom up */
} layer_stack;

/* Makes it if it is missing. */
int layer_store_open(const monitor_config *config, error *err);

/* Empty for a folder that has no layers. */
MUST_CHECK bool layer_store_read_stack(int store, const folder_name *folder, layer_stack *out,
                                       error *err);

/* Fails if one of the layers is gone. Nothing is synced. */
MUST_CHECK bool layer_store_write_stack(int store, const folder_name *folder,
                                        const layer_stack *stack, error *err);

/* Makes the stacks and the layers' names last. */
MUST_CHECK bool layer_store_sync(int store, error *err);

/* Gives `to` the stack that a copy of `from`, which has *stack, will differ least from and that has
 * room for another layer, and leaves that in *stack. */
MUST_CHECK bool layer_store_take_base(int store, const folder_name *from, const folder_name *to,
                                      layer_stack *stack, error *err);

/* For layer_store_take_base. It keeps no layer. */
void layer_store_note_copy(int store, const folder_name *from, const layer_stack *stack);

/* An empty folder in which to make a layer for `to`. */
int layer_store_open_draft(int store, const folder_name *to, error *err);

/* Syncs the draft, makes it the layer `name` unless that exists, and puts it on top of to's stack,
 * which is *stack. With a NULL name it only discards the draft. */
MUST_CHECK bool layer_store_commit(int store, const folder_name *to, const char *name,
                                   layer_stack *stack, error *err);

/* Drops the folder's stack and draft, and every layer that no other stack names. */
MUST_CHECK bool layer_store_release(const monitor_config *config, const folder_name *folder,
                                    error *err);

/* See MONITOR_LAYERS. */
json_t *layer_store_list(const monitor_config *config, const json_t *request, error *err);
