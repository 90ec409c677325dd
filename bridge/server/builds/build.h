/* The builds that callers have asked for. They are kept in memory, until an hour after they end. */
#pragma once

#include "base/id.h"
#include "server/builds/build_log.h"
#include "server/builds/order.h"
#include "server/builds/uploads.h"

typedef struct build_list build_list;
typedef struct build build;

typedef enum { BUILD_WAITING, BUILD_BUILDING, BUILD_READY, BUILD_ERROR } build_status;

typedef struct {
    char id[ID_UUID_SIZE];
    scope *owner;
    char *name;
    json_t *tags;
    sandbox_limits limits; /* zero where they are the base's */
    build_status status;
    int64_t created_us;
    int64_t finished_us;
    build_log *log;
    error failure;
} build_facts;

/* Ends what the builds of an earlier server left. The list lasts until the process exits. */
build_list *build_list_new(uv_loop_t *loop, scope *everything);
upload_list *build_list_uploads(build_list *list);

/* Deletes the team's cached steps that no template or build needs. */
void build_list_prune(build_list *list, const scope *owner);

/* `tags` is an array of strings, which has at least one. The build waits for build_start. */
build *build_new(build_list *list, scope *owner, const char *name, json_t *tags,
                 sandbox_limits limits, error *err);
/* Consumes order. */
MUST_CHECK bool build_start(build *b, build_order *order, error *err);

/* Walks the builds of the team's template, from the newest to the oldest. */
build *build_next(const build_list *list, const scope *owner, const char *name,
                  const build *previous);
/* The same for all that the scope sees, of any template. */
build *build_next_seen(const build_list *list, const scope *sc, const build *previous);
const build_facts *build_get(const build *b);
const char *build_status_name(build_status status);

/* Ends a template's builds and forgets them, with the team's uploads if no other build needs any.
 * ERR_CONFLICT if one is just being stored. */
MUST_CHECK bool build_list_drop(build_list *list, const scope *owner, const char *name, error *err);

/* A new array of NAME:TAG, each of which the team can give to a snapshot. */
json_t *build_tagged_names(const scope *owner, const char *name, const json_t *tags, error *err);
