#include "builder/layers.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "builder/layout.h"
#include "builder/report.h"
#include "builder/seal.h"
#include "builder/stage.h"
#include "builder/tree.h"

#include <stdio.h>

/* Change this when a stage comes to make something else from the same inputs. */
static const char FIRST_SEED[] = "layers 2";

static const stage *const STAGES[] = {&STAGE_SYSTEM, &STAGE_NPM, &STAGE_PIP, &STAGE_FINISH};

/* A true copy, since a stage may write into files that older versions share. */
static bool run_on_copy(const stage *next, const draft *d, const char *below, error *err)
{
    if (below && !tree_copy(below, d->root_fd, "/", &(tree_copy_options){.keep_owners = true}, err))
        return false;
    struct timespec copied_at;
    clock_gettime(CLOCK_REALTIME_COARSE, &copied_at);
    AUTO_FD int scratch = tree_make_dir(d->root_fd, LAYOUT_SCRATCH, TREE_USER, err);
    return scratch >= 0 && next->run(d, err) && tree_remove(d->root_fd, LAYOUT_SCRATCH, err) &&
           seal_root(d->root, err) &&
           (!below || seal_share_unchanged(d->root, below, copied_at, err));
}

static bool make_layer(const shelf *s, const plan *p, const stage *next, const char *below,
                       const char *path, error *err)
{
    report_line("%s: %s", recipe_text(p->recipe, "name"), next->title);
    AUTO_FREE char *dir = shelf_new_draft(s, err);
    AUTO_FD int dir_fd = dir ? file_open_dir(AT_FDCWD, dir, err) : -1;
    AUTO_FD int root_fd = dir_fd >= 0 ? tree_make_dir(dir_fd, "/root", TREE_ROOT, err) : -1;
    if (root_fd < 0)
        return false;
    AUTO_FREE char *root = xasprintf("%s/root", dir);
    char id[FINGERPRINT_TEXT_SIZE];
    return run_on_copy(next, &(draft){p, dir, root, root_fd}, below, err) &&
           file_write(dir_fd, "id", span_of(id_random_hex(id, sizeof id)), 0644, err) &&
           shelf_keep_draft(s, path, err);
}

static bool add_layer(layers *result, const shelf *s, const plan *p, const stage *next, bool fresh,
                      error *err)
{
    fingerprint inputs;
    fingerprint_start(&inputs, result->id);
    fingerprint_add_text(&inputs, next->title);
    if (!next->describe(p, &inputs, err))
        return false;
    char key[FINGERPRINT_TEXT_SIZE];
    fingerprint_finish(&inputs, key);

    AUTO_FREE char *path = xasprintf(SHELF_LAYERS "/%s", key);
    AUTO_FREE char *id_path = xasprintf("%s/id", path);
    bool is_there = !fresh && faccessat(s->fd, id_path, F_OK, 0) == 0;
    AUTO_BUFFER buffer id = {0};
    if ((!is_there && !make_layer(s, p, next, result->root, path, err)) ||
        !file_read(s->fd, id_path, sizeof result->id - 1, &id, err))
        return false;
    free(result->root);
    result->root = xasprintf("%s/%s/root", s->dir, path);
    snprintf(result->id, sizeof result->id, "%s", buffer_string(&id));
    json_object_set_new(result->used, key, json_string(next->title));
    return true;
}

/* This also finds a missing file before the slow stages have run, not after. */
static bool describe_all(const plan *p, fingerprint *inputs, error *err)
{
    const char *seed = p->parent ? json_get_string(template_manifest(p->parent), "inputs")
                                       ?: template_version(p->parent)
                                 : FIRST_SEED;
    fingerprint_start(inputs, seed);
    for (size_t i = 0; i < ARRAY_LEN(STAGES); i++) {
        if (STAGES[i]->applies(p) && !STAGES[i]->describe(p, inputs, err))
            return false;
    }
    return true;
}

bool layers_build(layers *result, const shelf *s, const plan *p, bool fresh, error *err)
{
    *result = (layers){
        .root = p->parent ? xstrdup(template_root(p->parent)) : NULL,
        .used = json_object(),
    };
    snprintf(result->id, sizeof result->id, "%s",
             p->parent ? template_version(p->parent) : FIRST_SEED);
    if (!describe_all(p, &result->inputs, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(STAGES); i++) {
        /* Other templates lie on the system's layer too, and all in it is pinned. */
        bool again = fresh && STAGES[i] != &STAGE_SYSTEM;
        if (STAGES[i]->applies(p) && !add_layer(result, s, p, STAGES[i], again, err))
            return false;
    }
    return true;
}

void layers_release(layers *result)
{
    free(result->root);
    json_decref(result->used);
}
