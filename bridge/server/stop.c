/* `cellbridge stop`. It ends the server and then takes the state folder itself, so it works the
 * same whether or not a server was running. */
#include "base/alloc.h"
#include "base/process.h"
#include "command/server_options.h"
#include "protocol/lease.h"
#include "protocol/monitor.h"
#include "server/node_options.h"
#include "server/sandboxes/batch.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/registry.h"
#include "server/state_dir.h"

#include <signal.h>

enum {
    STOPPED_AT_ONCE = 8,
    SERVER_EXIT_TIMEOUT_MS = 30 * 1000,
    KEEPER_EXIT_TIMEOUT_MS = 60 * 1000
};

static bool take_from_server(const state_dir *state, error *err)
{
    pid_t server = 0;
    if (state_dir_lock(state, &server, NULL))
        return true;
    AUTO_FD int pidfd = server > 0 ? process_open(server) : -1;
    if (pidfd >= 0 && process_signal(pidfd, SIGTERM) &&
        !process_await(pidfd, SERVER_EXIT_TIMEOUT_MS) && process_signal(pidfd, SIGKILL))
        process_await(pidfd, SERVER_EXIT_TIMEOUT_MS);
    return state_dir_lock(state, &server, err);
}

typedef struct {
    sandbox *sandbox;
    sandbox_done done;
    void *data;
} stopping;

static void on_hibernated(void *data, json_t *result, const error *err)
{
    AUTO_FREE stopping *s = data;
    const char *id = sandbox_id(s->sandbox);
    if (err) {
        fprintf(stderr, "%s: stopped without saving: %s\n", id, err->message);
        lifecycle_halt(s->sandbox, s->done, s->data);
        return;
    }
    /* As JSON, since the names come from the sandbox and may hold control characters. */
    const json_t *lost = json_object_get(result, "not_kept");
    AUTO_BUFFER buffer text = {0};
    if (json_array_size(lost) > 0) {
        json_write(&text, lost);
        fprintf(stderr, "%s: not kept: %s\n", id, buffer_string(&text));
    }
    s->done(s->data, result, NULL);
}

static void hibernate_or_halt(sandbox *s, sandbox_done done, void *data)
{
    stopping *progress = xalloc(sizeof *progress);
    *progress = (stopping){s, done, data};
    lifecycle_hibernate(s, on_hibernated, progress);
}

static void note_failure(void *err, const batch *stopped)
{
    if (batch_failure(stopped))
        *(error *)err = *batch_failure(stopped);
}

static bool stop_sandboxes(registry *r, bool kill_them, error *err)
{
    batch *b = batch_new(STOPPED_AT_ONCE);
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        if (kill_them || sandbox_get_state(s) != SANDBOX_HIBERNATED)
            batch_add(b, s);
    }
    size_t count = batch_count(b);
    batch_run(b, kill_them ? lifecycle_kill : hibernate_or_halt, note_failure, err);
    while (registry_get_counts(r)->operations > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    if (err->code == ERR_NONE)
        printf("%s %zu sandbox%s\n", kill_them ? "Killed" : "Hibernated", count,
               count == 1 ? "" : "es");
    return err->code == ERR_NONE;
}

/* Its server has moved what it could. The rest stays in the folder, for its next start. */
static bool stop_node(const state_dir *state, const isolation *iso, error *err)
{
    lease *l = lease_make(state->fd, err);
    AUTO_JSON json_t *ids = l ? folder_list(state->path, SANDBOXES_FOLDER, err) : NULL;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        AUTO_FREE char *dir = xasprintf("%s/" SANDBOXES_FOLDER "/%s", state->path,
                                        json_string_value(json_array_get(ids, i)));
        isolation_stop(iso, dir);
    }
    if (!ids)
        return false;
    lease_set_end(l, 0);
    puts("Stopped this node; the cluster keeps its sandboxes");
    return true;
}

static int stop(const cli_args *args, error *err)
{
    /* Static, for they last until the process exits. */
    static registry_config config;
    static registry *r;
    AUTO_STATE_DIR state_dir state = STATE_DIR_CLOSED;
    error why = {0};
    if (!state_dir_open(&state, args, false, &why)) {
        if (why.code == ERR_NOT_FOUND)
            puts("No bridge has used that state folder, so there is nothing to stop");
        else
            *err = why;
        return why.code == ERR_NOT_FOUND ? CLI_OK : CLI_FAILED;
    }
    signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    config.state_dir = state.path;
    config.owner = geteuid();
    if (!take_from_server(&state, err) ||
        !(config.isolation = isolation_open(state.path, false, (const char *[]){NULL}, err)) ||
        !state_dir_reopen(&state, err) ||
        !(node_options_is_node(&state) || (r = registry_open(uv_default_loop(), &config, err))))
        return CLI_FAILED;
    state_dir_publish_url(&state, NULL, NULL);
    if (r ? !stop_sandboxes(r, cli_flag(args, "kill"), err)
          : !stop_node(&state, config.isolation, err))
        return CLI_FAILED;
    if (isolation_close(config.isolation, KEEPER_EXIT_TIMEOUT_MS))
        return CLI_OK;
    error_format(err, ERR_TIMEOUT, "a keeper process is still running; see %s/keepers.log",
                 state.path);
    return CLI_FAILED;
}

CLI_COMMAND(stop_command, .name = "stop", .summary = "See `cellbridge stop --help`",
            .options = stop_options, .run = stop);
