/* A record, by NAME/VERSION, is {version, publisher, chosen_us, copy?}. It is written before the
 * copy is made, so that of the nodes which start together only one makes it. */
#include "server/cluster/templates.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/cluster/members.h"
#include "server/cluster/private.h"
#include "server/cluster/transfers.h"

#define RECORD_KIND "template"

enum { FORMAT_VERSION = 1, LOOK_MS = 5000, RETRY_MS = 10 * 1000 };

struct shared_templates {
    json_t *records;
    json_t *used;    /* by id: whether it is here */
    json_t *current; /* ids by name, as last seen here */
    json_t *resting; /* by id: until when, after a failure */
    int64_t next_look_ms;
    bool has_all, has_shared;

    /* The one job under way. */
    char *id;
    json_t *record;
    json_t *request;
    json_t *result;
};

static const char *id_of(const char *dir)
{
    const char *version = strrchr(dir, '/') ?: dir;
    const char *name = memrchr(dir, '/', (size_t)(version - dir));
    return name ? name + 1 : dir;
}

static char *name_of(const char *id)
{
    return xstrndup(id, strcspn(id, "/"));
}

json_t *cluster_own_template_dir(const cluster *c, const char *dir)
{
    return json_sprintf("%s/%s", json_get_string(c->facts, "template_store"), id_of(dir));
}

static json_t *request_for(const cluster *c, const char *op, const char *id, bool is_current)
{
    AUTO_FREE char *name = name_of(id);
    const char *copy = json_get_string(json_object_get(c->templates->records, id), "copy");
    return json_pack("{ss ss ss ss* sb}", "op", op, "name", name, "version", basename(id), "copy",
                     copy, "is_current", is_current);
}

json_t *cluster_template_request(const cluster *c, const char *dir)
{
    return request_for(c, CLUSTER_INSTALL, id_of(dir), false);
}

static void note_use(struct shared_templates *t, const char *id, bool is_here)
{
    const json_t *known = json_object_get(t->used, id);
    if (json_is_true(known) || (known && !is_here))
        return;
    json_object_set_new(t->used, id, json_boolean(is_here));
    t->next_look_ms = 0;
    t->has_shared = false;
}

void cluster_use_template(cluster *c, const char *dir)
{
    note_use(c->templates, id_of(dir), true);
}

void cluster_want_template(cluster *c, const char *dir)
{
    note_use(c->templates, id_of(dir), false);
}

static void on_change(void *data, const char *id, json_t *record)
{
    struct shared_templates *t = data;
    if (record)
        json_object_set(t->records, id, record);
    else
        json_object_del(t->records, id);
    t->next_look_ms = 0;
}

static void end_job(void *data, const error *err)
{
    struct shared_templates *t = ((cluster *)data)->templates;
    if (err) {
        log_warning("template_not_shared", "template", t->id, "cause", err->message);
        json_object_set_new(t->resting, t->id, json_integer(clock_monotonic_ms() + RETRY_MS));
    } else if (t->record) {
        on_change(t, t->id, t->record);
    }
    t->next_look_ms = 0;
    free(TAKE(t->id));
    json_decref(TAKE(t->record));
    json_decref(TAKE(t->result));
}

static bool call_on_worker(void *data, error *err)
{
    cluster *c = data;
    return (c->templates->result = cluster_call(c, TAKE(c->templates->request), -1, err));
}

static void write_record(cluster *c, store_done done)
{
    const struct shared_templates *t = c->templates;
    store_write(cluster_store(c), RECORD_KIND, t->id, t->record, STORE_SYNCED, done, c);
}

static void on_published(void *data, const error *err)
{
    struct shared_templates *t = ((cluster *)data)->templates;
    if (err) {
        end_job(data, err);
        return;
    }
    log_info("template_published", "template", t->id);
    json_t *whole = json_copy(t->record);
    json_object_set(whole, "copy", json_object_get(t->result, "copy"));
    json_decref(TAKE_VALUE(t->record, whole));
    write_record(data, end_job);
}

static void on_reserved(void *data, const error *err)
{
    cluster *c = data;
    struct shared_templates *t = c->templates;
    if (err) {
        end_job(c, err);
        return;
    }
    on_change(t, t->id, t->record);
    t->request = request_for(c, CLUSTER_PUBLISH, t->id, false);
    cluster_work(c, call_on_worker, on_published, c);
}

static bool may_start(const struct shared_templates *t, const char *id)
{
    return !t->id && json_get_integer(t->resting, id, 0) <= clock_monotonic_ms();
}

/* Gives whether the bucket has it. */
static bool publish(cluster *c, const char *id, bool is_current)
{
    struct shared_templates *t = c->templates;
    const json_t *record = json_object_get(t->records, id);
    const char *publisher = json_get_string(record, "publisher") ?: c->node_id;
    bool is_anothers =
        strcmp(publisher, c->node_id) != 0 && json_object_get(cluster_nodes(c), publisher);
    if (json_get_string(record, "copy") || is_anothers || !may_start(t, id))
        return json_get_string(record, "copy") != NULL;
    int64_t chosen_us =
        json_get_integer(record, "chosen_us", is_current ? clock_epoch_ns() / 1000 : 0);
    t->id = xstrdup(id);
    t->record = json_pack("{si ss sI}", "version", FORMAT_VERSION, "publisher", c->node_id,
                          "chosen_us", (json_int_t)chosen_us);
    write_record(c, on_reserved);
    return false;
}

static void on_installed(void *data, const error *err)
{
    struct shared_templates *t = ((cluster *)data)->templates;
    if (!err && json_object_get(t->used, t->id))
        json_object_set_new(t->used, t->id, json_true());
    end_job(data, err);
}

static void install(cluster *c, const char *id, bool is_current)
{
    struct shared_templates *t = c->templates;
    if (!json_get_string(json_object_get(t->records, id), "copy") || !may_start(t, id))
        return;
    t->id = xstrdup(id);
    t->request = request_for(c, CLUSTER_INSTALL, id, is_current);
    cluster_work(c, call_on_worker, on_installed, c);
}

static int64_t chosen_us(const struct shared_templates *t, const char *id)
{
    return id ? json_get_integer(json_object_get(t->records, id), "chosen_us", INT64_MAX) : 0;
}

/* A new object of ids by name. */
static json_t *latest_choices(const struct shared_templates *t)
{
    json_t *latest = json_object();
    const char *id;
    json_t *record;
    json_object_foreach (t->records, id, record) {
        AUTO_FREE char *name = name_of(id);
        if (chosen_us(t, id) > chosen_us(t, json_get_string(latest, name)))
            json_object_set_new(latest, name, json_string(id));
    }
    return latest;
}

/* A build here may have gone back to a version that the cluster knows. */
static void note_current(cluster *c, const char *id, const json_t *latest)
{
    struct shared_templates *t = c->templates;
    AUTO_FREE char *name = name_of(id);
    json_t *record = json_object_get(t->records, id);
    bool is_chosen_anew = record && strcmp(json_get_string(t->current, name) ?: id, id) != 0 &&
                          strcmp(json_get_string(latest, name) ?: "", id) != 0;
    if (is_chosen_anew && !may_start(t, id))
        return;
    json_object_set_new(t->current, name, json_string(id));
    if (!is_chosen_anew)
        return;
    t->id = xstrdup(id);
    t->record = json_copy(record);
    json_object_set_new(t->record, "chosen_us", json_integer(clock_epoch_ns() / 1000));
    write_record(c, end_job);
}

void cluster_share_templates(cluster *c, const json_t *catalog)
{
    struct shared_templates *t = c->templates;
    AUTO_JSON json_t *latest = latest_choices(t);
    t->next_look_ms = clock_monotonic_ms() + LOOK_MS;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)catalog, key, value)
        note_current(c, id_of(key), latest);
    json_object_foreach (latest, key, value) {
        if (chosen_us(t, json_string_value(value)) > chosen_us(t, json_get_string(t->current, key)))
            install(c, json_string_value(value), true);
    }
    json_object_foreach (t->used, key, value) {
        if (json_is_false(value))
            install(c, key, false);
    }
    t->has_all = t->has_all || !t->id;
    t->has_shared = true;
    json_object_foreach (t->used, key, value) {
        AUTO_FREE char *name = name_of(key);
        bool is_current = strcmp(json_get_string(t->current, name) ?: "", key) == 0;
        t->has_shared &= json_is_false(value) || publish(c, key, is_current);
    }
    json_object_foreach ((json_t *)catalog, key, value)
        publish(c, id_of(key), true);
}

bool cluster_templates_are_due(const cluster *c)
{
    return !c->templates->id && c->templates->next_look_ms <= clock_monotonic_ms();
}

bool cluster_has_templates(const cluster *c)
{
    return c->templates->has_all;
}

bool cluster_has_shared_templates(const cluster *c)
{
    return c->templates->has_shared;
}

bool templates_start(cluster *c, error *err)
{
    struct shared_templates *t = c->templates = xalloc(sizeof *t);
    *t = (struct shared_templates){
        store_load_versioned(cluster_store(c), RECORD_KIND, FORMAT_VERSION, err), json_object(),
        json_object(), .resting = json_object()};
    store_watch(cluster_store(c), RECORD_KIND, on_change, t);
    return t->records != NULL;
}
