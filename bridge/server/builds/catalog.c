#include "server/builds/catalog.h"

#include "base/alloc.h"

#define KEY_OF_STEP "cellbridge.step"
#define BUILD_OF_TAG "cellbridge.build"
#define STEPS_OF_TAG "cellbridge.steps"

static const char *metadata_of(const snapshot *snap, const char *name)
{
    return json_get_string(snapshot_get_settings(snap)->metadata, name);
}

json_t *catalog_step_metadata(const char *key)
{
    return json_pack("{ss}", KEY_OF_STEP, key);
}

bool catalog_is_step(const sandbox_settings *settings)
{
    return json_get_string(settings->metadata, KEY_OF_STEP) != NULL;
}

json_t *catalog_tag_metadata(const char *build_id, const json_t *steps)
{
    AUTO_BUFFER buffer words = {0};
    for (size_t i = 0; i < json_array_size(steps); i++)
        buffer_printf(&words, "%s%s", i ? " " : "", json_string_value(json_array_get(steps, i)));
    return json_pack("{ss ss}", BUILD_OF_TAG, build_id, STEPS_OF_TAG, buffer_string(&words));
}

const char *catalog_build_id(const snapshot *snap)
{
    return snapshot_is_named(snap) ? metadata_of(snap, BUILD_OF_TAG) : NULL;
}

snapshot *catalog_find_step(const scope *owner, const char *key)
{
    for (snapshot *snap = NULL; (snap = snapshot_next(owner, snap));) {
        if (snapshot_owner(snap) == owner && strcmp(metadata_of(snap, KEY_OF_STEP) ?: "", key) == 0)
            return snap;
    }
    return NULL;
}

static void add_steps_of(const snapshot *tag, json_t *kept)
{
    AUTO_FREE char *words = xstrdup(metadata_of(tag, STEPS_OF_TAG) ?: "");
    for (char *rest = words, *id; (id = strsep(&rest, " "));)
        json_object_set_new(kept, id, json_true());
}

/* One that cannot be deleted is tried again the next time. */
static void ignore_outcome(void *data, json_t *result, const error *err)
{
    (void)data, (void)result, (void)err;
}

void catalog_prune_steps(const scope *owner, json_t *kept)
{
    for (const snapshot *snap = NULL; (snap = snapshot_next(owner, snap));) {
        if (snapshot_owner(snap) == owner && catalog_build_id(snap))
            add_steps_of(snap, kept);
    }
    for (snapshot *snap = NULL; (snap = snapshot_next(owner, snap));) {
        const sandbox_settings *settings = snapshot_get_settings(snap);
        if (snapshot_owner(snap) != owner || snapshot_is_named(snap) ||
            !catalog_is_step(settings) || json_object_get(kept, snapshot_sandbox_id(snap)))
            continue;
        /* It stays listed until the store has answered, and no build may find it meanwhile. */
        json_object_set_new(settings->metadata, KEY_OF_STEP, json_string(""));
        snapshot_delete(snap, ignore_outcome, NULL);
    }
}

const char *catalog_tag_of(const snapshot *tag)
{
    return strrchr(snapshot_id(tag), ':') + 1;
}

char *catalog_name_of(const scope *sc, const snapshot *tag)
{
    const char *name = snapshot_id(tag);
    const char *slash = strchr(name, '/');
    if (slash && snapshot_owner(tag) == sc)
        name = slash + 1;
    return xstrndup(name, strcspn(name, ":"));
}

snapshot *catalog_next_tag(const scope *sc, const char *name, const snapshot *previous)
{
    AUTO_FREE char *untagged = xasprintf("%s:", name);
    AUTO_FREE char *prefix = snapshot_full_id(sc, untagged);
    snapshot *snap = snapshot_next(sc, previous);
    while (snap &&
           !(catalog_build_id(snap) && span_starts_with(span_of(snapshot_id(snap)), prefix)))
        snap = snapshot_next(sc, snap);
    return snap;
}
