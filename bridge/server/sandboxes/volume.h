/* Volumes: folders with a size limit, which many sandboxes mount and which outlive them. */
#pragma once

#include "protocol/export_file.h"
#include "server/sandboxes/scope.h"

enum { VOLUME_MAX_NAME_LEN = 128 };

typedef struct volume volume;

scope *volume_owner(const volume *v);
const char *volume_id(const volume *v);
const char *volume_name(const volume *v);
const char *volume_token(const volume *v);
uint32_t volume_size_mb(const volume *v);
const char *volume_dir(const volume *v);
/* See cluster/seat.h. */
json_t *volume_in_bucket(const volume *v);

/* Borrowed, until the loop's next turn. Each gives ERR_NOT_FOUND if there is none. */
volume *volume_find(const scope *sc, const char *id, error *err);
volume *volume_find_by_name(const scope *sc, const char *name, error *err);
/* Also true of one that is being made or deleted, which may yet fail. */
bool volume_exists(const scope *sc, const char *id);

/* Walks them in the order of their names: NULL gives the first, and follows the last. */
volume *volume_next(const scope *sc, const volume *previous);

/* Fires exactly once, possibly before the asking function returns. v is NULL after a failure. */
typedef void (*volume_done)(void *data, const volume *v, const error *err);

/* A size of 0 means the default. ERR_CONFLICT: the name is taken. */
void volume_create(scope *owner, const char *name, uint32_t size_mb, volume_done done, void *data);

typedef struct {
    const char *name;
    uint32_t size_mb;
    const char *id; /* NULL, as the token then is, for a new one */
    const char *token;
    export_reader *reader; /* past its manifest; NULL for an empty volume */
} volume_order;

/* The same, with an archive's files. ERR_CONFLICT also if the id is taken. */
void volume_import(scope *owner, const volume_order *order, volume_done done, void *data);

/* ERR_CONFLICT while a sandbox mounts it, even one that sleeps. */
void volume_delete(volume *v, volume_done done, void *data);

/* A copy of a sandbox's mounts (protocol/mount_list.h) for its start. ERR_INVALID if one names no
 * volume. */
json_t *volume_resolve_mounts(const scope *owner, const json_t *mounts, error *err);

/* A stream for one call of protocol/volume.h. It never waits. */
int volume_connect(volume *v, error *err);

/* For the opening of the registry. Removes those of the folders that no record names. */
MUST_CHECK bool volume_load_all(registry *r, const json_t *folder_names, error *err);
