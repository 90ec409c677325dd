#include "builder/layers.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "base/string_list.h"
#include "builder/layout.h"
#include "builder/report.h"
#include "builder/seal.h"
#include "builder/stage.h"
#include "builder/tree.h"
#include "builder/unpack.h"
#include "templates/image_layout.h"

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
           seal_root(d->root, d->plan->on_image, err) &&
           (!below || seal_share_unchanged(d->root, below, copied_at, err));
}

static bool keep_layer(const shelf *s, const char *dir, const char *key, error *err)
{
    AUTO_FREE char *id_path = xasprintf("%s/id", dir);
    AUTO_FREE char *path = xasprintf(SHELF_LAYERS "/%s", key);
    char id[FINGERPRINT_TEXT_SIZE];
    return file_write(AT_FDCWD, id_path, span_of(id_random_hex(id, sizeof id)), 0644, err) &&
           shelf_keep_draft(s, path, err);
}

static bool has_layer(const shelf *s, const char *key)
{
    AUTO_FREE char *id_path = xasprintf(SHELF_LAYERS "/%s/id", key);
    return faccessat(s->fd, id_path, F_OK, 0) == 0;
}

static bool put_on_top(layers *result, const shelf *s, const char *key, const char *title,
                       error *err)
{
    AUTO_FREE char *id_path = xasprintf(SHELF_LAYERS "/%s/id", key);
    AUTO_BUFFER buffer id = {0};
    if (!file_read(s->fd, id_path, sizeof result->id - 1, &id, err))
        return false;
    free(result->root);
    result->root = xasprintf("%s/" SHELF_LAYERS "/%s/root", s->dir, key);
    snprintf(result->id, sizeof result->id, "%s", buffer_string(&id));
    json_object_set_new(result->used, key, json_string(title));
    return true;
}

static bool make_layer(const shelf *s, const plan *p, const stage *next, const char *below,
                       const char *key, error *err)
{
    report_line("%s: %s", recipe_text(p->recipe, "name"), next->title);
    AUTO_FREE char *dir = shelf_new_draft(s, err);
    AUTO_FD int dir_fd = dir ? file_open_dir(AT_FDCWD, dir, err) : -1;
    AUTO_FD int root_fd = dir_fd >= 0 ? tree_make_dir(dir_fd, "/root", TREE_ROOT, err) : -1;
    if (root_fd < 0)
        return false;
    AUTO_FREE char *root = xasprintf("%s/root", dir);
    return run_on_copy(next, &(draft){p, dir, root, root_fd}, below, err) &&
           keep_layer(s, dir, key, err);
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
    return ((!fresh && has_layer(s, key)) || make_layer(s, p, next, result->root, key, err)) &&
           put_on_top(result, s, key, next->title, err);
}

/* Nothing is fetched for the layers that some template has already. */
static bool add_image_layer(layers *result, const shelf *s, const plan *p, size_t index, error *err)
{
    const char *diff_id = json_string_value(json_array_get(p->image->diff_ids, index));
    fingerprint inputs;
    char key[FINGERPRINT_TEXT_SIZE];
    fingerprint_start(&inputs, result->id);
    fingerprint_add_text(&inputs, diff_id);
    fingerprint_finish(&inputs, key);
    if (!has_layer(s, key)) {
        AUTO_FREE char *dir = shelf_new_draft(s, err);
        AUTO_FD int blob = dir ? image_open_layer(p->image, s, index, dir, err) : -1;
        if (blob < 0)
            return false;
        report_line("%s: layer %zu of %zu", recipe_text(p->recipe, "name"), index + 1,
                    json_array_size(p->image->diff_ids));
        if (!unpack_layer(blob, diff_id, result->root, dir, err) || !keep_layer(s, dir, key, err))
            return false;
    }
    return put_on_top(result, s, key, diff_id, err);
}

static bool take_image_env(plan *p, const char *root, error *err)
{
    AUTO_FD int root_fd = file_open_dir(AT_FDCWD, root, err);
    AUTO_BUFFER buffer text = {0};
    if (root_fd < 0 || !tree_read(root_fd, IMAGE_VARIABLES, &text, err))
        return false;
    AUTO_JSON json_t *env = string_list_parse_env(buffer_span(&text));
    plan_use_image_env(p, env);
    return true;
}

static bool add_image(layers *result, const shelf *s, plan *p, error *err)
{
    for (size_t i = 0; i < json_array_size(p->image->diff_ids); i++)
        if (!add_image_layer(result, s, p, i, err))
            return recipe_blame(p->recipe, "image", NULL, err);
    /* Its first layer is that of `base`. */
    plan borrowing = {.recipe = p->recipe,
                      .python = p->python,
                      .borrows_host = true,
                      .default_env = p->default_env};
    AUTO(layers_release) layers host = {.used = json_incref(result->used)};
    snprintf(host.id, sizeof host.id, "%s", FIRST_SEED);
    if (!add_layer(&host, s, &borrowing, &STAGE_SYSTEM, false, err) ||
        !add_layer(&host, s, &borrowing, &STAGE_FURNITURE, false, err))
        return false;
    p->furniture = xasprintf("%s" STAGE_FURNITURE_DIR, host.root);
    fingerprint both;
    fingerprint_start(&both, result->id);
    fingerprint_add_text(&both, host.id);
    fingerprint_finish(&both, result->id);
    return add_layer(result, s, p, &STAGE_ADOPT, false, err) &&
           take_image_env(p, result->root, err);
}

/* This also finds a missing file before the slow stages have run, not after. */
static bool describe_all(const plan *p, fingerprint *inputs, error *err)
{
    const char *seed = p->parent ? json_get_string(template_manifest(p->parent), "inputs")
                                       ?: template_version(p->parent)
                                 : FIRST_SEED;
    fingerprint_start(inputs, seed);
    if (p->image && !STAGE_ADOPT.describe(p, inputs, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(STAGES); i++) {
        if (STAGES[i]->applies(p) && !STAGES[i]->describe(p, inputs, err))
            return false;
    }
    return true;
}

bool layers_build(layers *result, const shelf *s, plan *p, bool fresh, error *err)
{
    *result = (layers){
        .root = p->parent ? xstrdup(template_root(p->parent)) : NULL,
        .used = json_object(),
    };
    snprintf(result->id, sizeof result->id, "%s",
             p->parent ? template_version(p->parent) : FIRST_SEED);
    if (!describe_all(p, &result->inputs, err) || (p->image && !add_image(result, s, p, err)))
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
