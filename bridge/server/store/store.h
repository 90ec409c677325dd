/* What outlives the server: JSON records, by kind and id, in one SQLite file. A node of a
 * cluster has them in PostgreSQL instead: see cluster/records.h.
 *
 * Writes are applied in the order asked, on a thread of the store's own. Those that wait together
 * share a transaction, and so a sync. */
#pragma once

#include "base/json.h"

#include <uv.h>

/* In the state folder. */
#define STORE_FILE "state.db"

enum { STORE_FORMAT_VERSION = 1 };

typedef struct store store;

typedef enum {
    STORE_SYNCED,  /* survives a power cut */
    STORE_WRITTEN, /* survives the server's death, and waits for no disk */
} store_durability;

/* Fires from the loop, exactly once. err is NULL on success. */
typedef void (*store_done)(void *data, const error *err);

/* Creates the file if it is missing. Refuses one that a newer version wrote. */
store *store_open(uv_loop_t *loop, const char *path, error *err);

/* Finishes the writes that wait and reports them. The memory goes on the loop's next turn. */
void store_free(store *s);

/* Every record of a kind, as a new object by id. It blocks: call it only at the start. */
json_t *store_load(store *s, const char *kind, error *err);

/* The same, but refuses a record whose "version" is later than that. */
json_t *store_load_versioned(store *s, const char *kind, int version, error *err);

/* Adds or replaces a record; a NULL record deletes it. With a NULL done, a failure is logged. */
void store_write(store *s, const char *kind, const char *id, const json_t *record,
                 store_durability durability, store_done done, void *data);

/* The writes made between these two are stored all together or not at all. Calls nest. */
void store_begin(store *s);
void store_commit(store *s);

/* Gives done the records whose ids are from `first` to before `end`, as an object by id, in that
 * order. It sees the writes that were asked for earlier. */
void store_read_range(store *s, const char *kind, const char *first, const char *end,
                      void (*done)(void *data, json_t *records, const error *err), void *data);

/* From now on, gives on_change each record of the kind that another node writes, or NULL for one
 * that it deletes. It may repeat what is known. On one machine it never fires. `kind` must last. */
typedef void (*store_changed)(void *data, const char *id, json_t *record);
void store_watch(store *s, const char *kind, store_changed on_change, void *data);

/* What stands in for the file. It must store the writes of one turn of the loop together. */
typedef struct {
    json_t *(*load)(void *remote, const char *kind, error *err);
    void (*write)(void *remote, const char *kind, const char *id, const json_t *record,
                  store_durability durability, store_done done, void *data);
    void (*read_range)(void *remote, const char *kind, const char *first, const char *end,
                       void (*done)(void *data, json_t *records, const error *err), void *data);
    void (*watch)(void *remote, const char *kind, store_changed apply, void *data);
} store_remote;

/* It lasts until the process exits, and store_free leaves it alone. */
store *store_open_remote(const store_remote *operations, void *remote);
