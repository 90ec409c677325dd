#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/paths.h"
#include "server/cluster/private.h"

#include <spawn.h>
#include <sys/socket.h>

enum { CHECK_RETRY_US = 500 * 1000 };

static bool start_helper(cluster *c, error *err)
{
    static const char *const credentials[] = {CLUSTER_DATABASE_VARIABLE, CLUSTER_KEY_VARIABLE,
                                              "AWS_ACCESS_KEY_ID",       "AWS_SECRET_ACCESS_KEY",
                                              "AWS_SESSION_TOKEN",       "PGPASSWORD"};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket pair");
    c->control = ends[0];
    AUTO_FD int theirs = ends[1];
    AUTO_FREE char *program = paths_lib(CLUSTER_PROGRAM);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    int failure = posix_spawn(NULL, program, &actions, NULL, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < ARRAY_LEN(credentials); i++) {
        char *value = getenv(credentials[i]);
        if (value)
            explicit_bzero(value, strlen(value));
        unsetenv(credentials[i]);
    }
    return !failure || error_errno(err, failure, "run %s", program);
}

/* The database and the bucket may be starting too. */
static bool check_services(cluster *c, error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + c->options.lease_s * INT64_C(1000);
    for (bool is_first = true;; is_first = false) {
        c->facts =
            cluster_channel_call(c->control, json_pack("{ss}", "op", CLUSTER_CHECK), -1, err);
        if (c->facts || err->code != ERR_OUTAGE || clock_monotonic_ms() > deadline_ms)
            return c->facts != NULL;
        if (is_first)
            log_warning("cluster_awaited", "cause", err->message);
        usleep(CHECK_RETRY_US);
    }
}

/* A node that starts again on its folder is the same node, and keeps its sandboxes if it is quick.
 * Any other folder would be emptied of sandboxes that the database does not know. */
static bool read_identity(cluster *c, int state_dir, error *err)
{
    AUTO_FREE char *start = xasprintf("1 %s ", json_get_string(c->facts, "id"));
    AUTO_BUFFER buffer text = {0};
    if (!file_read(state_dir, CLUSTER_NODE_FILE, KIB, &text, err)) {
        buffer_printf(&text, "%s%s\n", start, id_random_hex(c->node_id, sizeof c->node_id));
        return err->code == ERR_NOT_FOUND &&
               file_replace(state_dir, CLUSTER_NODE_FILE, buffer_span(&text), 0600, err);
    }
    if (!span_starts_with(buffer_span(&text), start))
        return error_set(err, ERR_CONFLICT, "the state folder belongs to another cluster");
    snprintf(c->node_id, sizeof c->node_id, "%s", buffer_string(&text) + strlen(start));
    return true;
}

cluster *cluster_open(const cluster_options *options, int state_dir, error *err)
{
    static cluster only;
    cluster *c = &only;
    c->options = *options;
    if (!start_helper(c, err) || !check_services(c, err) || !read_identity(c, state_dir, err) ||
        !(c->lease = lease_make(state_dir, err)) || !members_join(c, err))
        return NULL;
    *err = (error){0};
    log_info("cluster_joined", "node", c->node_id, "address", options->address);
    return c;
}

bool cluster_start(cluster *c, uv_loop_t *loop, error *err)
{
    c->loop = loop;
    records_start(c);
    transfers_start(c);
    return queries_start(c, err) && members_start(c, err) && templates_start(c, err);
}

const cluster_options *cluster_get_options(const cluster *c)
{
    return &c->options;
}

const char *cluster_node_id(const cluster *c)
{
    return c->node_id;
}

const char *cluster_key(const cluster *c)
{
    return json_get_string(c->facts, "key");
}

const cluster_counts *cluster_get_counts(const cluster *c)
{
    return &c->counts;
}

int cluster_connect(const cluster *c, error *err)
{
    return cluster_channel_open(c->control, err);
}

cluster_hooks *cluster_get_hooks(cluster *c)
{
    return &c->hooks;
}
