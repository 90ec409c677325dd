#include "init/processes.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/string_list.h"
#include "init/commands/job.h"
#include "ipc/spawn.h"
#include "protocol/init.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>

static child *start(init_call *call, error *err)
{
    json_t *argv = NULL, *env = NULL;
    if (!json_field_string_list(call->opening, "argv", &argv, err) ||
        !json_field_string_map(call->opening, "env", &env, err))
        return NULL;
    if (json_array_size(argv) == 0) {
        error_set(err, ERR_INVALID, "argv must name a program");
        return NULL;
    }
    if (!env)
        json_object_set_new(call->opening, "env", account_environment(&call->user, NULL));
    if (!json_get_string(call->opening, "cwd"))
        json_object_set_new(call->opening, "cwd", json_string(call->user.home));

    child_spec spec = {.user = &call->user, .request = call->opening, .fds = &call->fds};
    child *c = child_start(call->state->children, &spec, err);
    fd_list_close(&call->fds);
    if (c) {
        AUTO_JSON json_t *started = json_pack("{s:i}", "pid", child_pid(c));
        frame_send_json(call->socket, FRAME_JSON, started, &(fd_list){{child_pidfd(c)}, 1}, NULL);
    }
    return c;
}

/* Passes on the signals that the caller sends until the child exits. False if the caller went. */
static bool attend(init_call *call, const child *c, error *err)
{
    int wait_status;
    while (!child_has_exited(c, &wait_status)) {
        struct pollfd watched[] = {{call->socket, POLLIN, 0}, {child_exit_fd(c), POLLIN, 0}};
        if (poll(watched, ARRAY_LEN(watched), -1) <= 0 || !watched[0].revents)
            continue;
        AUTO_JSON json_t *order = frame_receive_json(call->socket, KIB, NULL, err);
        if (!order)
            return false;
        killpg(child_pid(c), (int)json_get_integer(order, "signal", 0));
    }
    call->result = spawn_result(wait_status);
    return true;
}

bool processes_spawn(init_call *call, error *err)
{
    AUTO_CHILD child *c = start(call, err);
    return c && attend(call, c, err);
}

/* Other threads may be reading the old list, so it is never freed. */
bool processes_environment(init_call *call, error *err)
{
    (void)err;
    AUTO_JSON json_t *env = account_own_environment();
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(call->opening, "changes"), name, value) {
        if (json_is_string(value))
            json_object_set(env, name, value);
        else
            json_object_del(env, name);
    }
    __atomic_store_n(&environ, string_list_from_env(env), __ATOMIC_RELEASE);
    return true;
}

bool processes_sudo(init_call *call, error *err)
{
    json_t *extra = json_object_get(call->opening, "env");
    json_object_set_new(call->opening, "env", account_environment(&call->user, extra));
    AUTO_CHILD child *c = start(call, err);
    if (!c)
        return false;
    if (attend(call, c, err))
        return true;
    killpg(child_pid(c), SIGKILL);
    return false;
}

bool processes_signal(init_call *call, error *err)
{
    int64_t pid = 0, number = 0;
    bool group = false;
    if (!json_field_integer(call->opening, "pid", -1, INT_MAX, &pid, err) ||
        !json_field_integer(call->opening, "signal", 0, SIGRTMAX, &number, err) ||
        !json_field_bool(call->opening, "group", &group, err))
        return false;
    if (pid == 0 || pid == 1)
        return error_set(err, ERR_INVALID, "pid must name a process other than init");
    return kill((pid_t)(group && pid > 0 ? -pid : pid), (int)number) == 0 ||
           error_errno(err, errno, "signal process %d", (int)pid);
}

/* NULL for one that has ended. /proc/PID/stat reads "PID (NAME) STATE PARENT ...", with any bytes
 * in NAME. */
static json_t *describe(long pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%ld/stat", pid);
    AUTO_BUFFER buffer line = {0};
    if (!file_read(AT_FDCWD, path, 4 * KIB, &line, NULL))
        return NULL;
    const char *opening = strchr(buffer_string(&line), '(');
    const char *closing = strrchr(line.data, ')');
    if (!opening || !closing || strlen(closing) < sizeof ") S 0" || closing[2] == 'Z')
        return NULL;
    span name = {opening + 1, (size_t)(closing - opening - 1)};
    return json_pack("{s:i,s:i,s:o}", "pid", (int)pid, "parent", (int)strtol(closing + 4, NULL, 10),
                     "name", json_from_text(name));
}

static bool has_shm_files(void)
{
    AUTO_DIR DIR *folder = opendir(INIT_SHM_FOLDER);
    for (const char *name; folder && (name = dir_next(folder));) {
        if (!span_starts_with(span_of(name), INIT_OWN_FILE_PREFIX))
            return true;
    }
    return false;
}

bool processes_activity(init_call *call, error *err)
{
    AUTO_DIR DIR *proc = opendir("/proc");
    if (!proc)
        return error_errno(err, errno, "open /proc");
    json_t *found = json_array();
    for (const char *name; (name = dir_next(proc));) {
        long pid = strtol(name, NULL, 10);
        if (pid > 1 && json_array_size(found) < INIT_MAX_LISTED_PROCESSES)
            json_array_append_new(found, describe(pid));
    }
    AUTO_JSON json_t *commands = job_table_describe(call->state->jobs);
    call->result =
        json_pack("{s:i,s:o}", "commands", (int)json_array_size(commands), "processes", found);
    if (json_is_true(json_object_get(call->opening, "shm")))
        json_object_set_new(call->result, "has_shm_files", json_boolean(has_shm_files()));
    return true;
}
