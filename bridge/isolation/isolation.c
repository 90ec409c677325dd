/* Each operation is a call to the monitor, or to the sandbox's shim: see protocol/monitor.h. */
#include "isolation/isolation.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/string_list.h"
#include "ipc/frame.h"
#include "ipc/json_file.h"
#include "ipc/unix_socket.h"
#include "isolation/server_confinement.h"
#include "protocol/init.h"
#include "protocol/monitor.h"
#include "protocol/network_report.h"
#include "protocol/supervisor.h"

#include <poll.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>

enum {
    MAX_ANSWER_BYTES = 64 * 1024 * 1024,
    MAX_LOG_BYTES = 16 * 1024 * 1024,
    AWAIT_INTERVAL_US = 5000
};

struct isolation {
    char *state_dir;
    int state;
    int monitor;
    json_t *keepers; /* the socket to each, by template folder; only the loop's thread uses it */
    json_t *volumes; /* likewise, the channel of each volume whose files are being served */
};

/* The monitor has no use for the server's keys. It binds its symbols once, for all its forks. */
static char **monitor_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **kept = xalloc((count + 2) * sizeof *kept);
    kept[0] = "LD_BIND_NOW=1";
    for (size_t i = 0, next = 1; i < count; i++) {
        if (!strstr(environ[i], "_API_KEY="))
            kept[next++] = environ[i];
    }
    return kept;
}

static char **monitor_arguments(const char *state_dir, const char *store, bool with_zygotes,
                                const char *const *allowed_mounts, error *err)
{
    size_t count = 0;
    while (allowed_mounts[count])
        count++;
    AUTO_STRING_LIST char **argv = xalloc((count + 5) * sizeof *argv);
    char **next = argv;
    *next++ = paths_lib(MONITOR_PROGRAM);
    *next++ = xstrdup(state_dir);
    *next++ = xstrdup(store);
    if (!with_zygotes)
        *next++ = xstrdup(MONITOR_NO_ZYGOTE);
    for (size_t i = 0; i < count; i++) {
        if (!(*next++ = realpath(allowed_mounts[i], NULL))) {
            error_errno(err, errno, "--allow-mount %s", allowed_mounts[i]);
            return NULL;
        }
    }
    return TAKE(argv);
}

/* Locked before the monitor exists, so that isolation_close cannot miss one that is starting.
 * Keepers inherit the lock with the log, so it is held until the last of them has ended. */
static int open_log(const char *state_dir, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" MONITOR_LOG, state_dir);
    AUTO_FD int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (log >= 0 && flock(log, LOCK_SH) == 0 &&
        (lseek(log, 0, SEEK_END) <= MAX_LOG_BYTES || ftruncate(log, 0) == 0))
        return TAKE_FD(log);
    error_errno(err, errno, "open %s", path);
    return -1;
}

static int start_monitor(const char *state_dir, char *const *argv, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    AUTO_FD int log = unix_socket_message_pair(&ours, &theirs, err) ? open_log(state_dir, err) : -1;
    if (log < 0)
        return -1;
    AUTO_FREE char **env = monitor_environment();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    int failure = posix_spawn(NULL, argv[0], &actions, NULL, argv, env);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        error_errno(err, failure, "run %s", argv[0]);
    return failure ? -1 : TAKE_FD(ours);
}

/* A store that is made later must have the place that is guarded now. */
static char *find_template_store(void)
{
    AUTO_FREE char *named = paths_template_dir();
    char *real = file_make_dirs(AT_FDCWD, named, 0755, NULL) ? realpath(named, NULL) : NULL;
    return real ?: TAKE(named);
}

isolation *isolation_open(const char *state_dir, bool with_zygotes,
                          const char *const *allowed_mounts, error *err)
{
    AUTO_FREE char *store = find_template_store();
    AUTO_STRING_LIST char **argv =
        monitor_arguments(state_dir, store, with_zygotes, allowed_mounts, err);
    AUTO_FD int monitor = argv ? start_monitor(state_dir, argv, err) : -1;
    AUTO_FD int state = monitor >= 0 && server_confine(state_dir, store, err)
                            ? file_open_dir(AT_FDCWD, state_dir, err)
                            : -1;
    if (state < 0)
        return NULL;
    isolation *iso = xalloc(sizeof *iso);
    *iso = (isolation){xstrdup(state_dir), TAKE_FD(state), TAKE_FD(monitor), json_object(),
                       json_object()};
    return iso;
}

int isolation_lifeline(const isolation *iso)
{
    return iso->monitor;
}

bool isolation_close(isolation *iso, int timeout_ms)
{
    const char *dir;
    json_t *socket;
    json_object_foreach (iso->keepers, dir, socket)
        close((int)json_integer_value(socket));
    json_object_clear(iso->keepers);
    fd_close(&iso->monitor);
    AUTO_FD int log = openat(iso->state, MONITOR_LOG, O_RDONLY | O_CLOEXEC);
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    while (log >= 0 && flock(log, LOCK_EX | LOCK_NB) < 0) {
        if (clock_monotonic_ms() > deadline_ms)
            return false;
        usleep(AWAIT_INTERVAL_US);
    }
    return true;
}

static const char *folder_of(const isolation *iso, const char *dir)
{
    return dir + strlen(iso->state_dir) + 1;
}

/* Consumes both the connection, which may be -1, and the request. */
static json_t *call(int connection, json_t *request, fd_list *fds, error *err)
{
    AUTO_FD int socket = connection;
    AUTO_JSON json_t *owned = request;
    return socket >= 0 && frame_send_json(socket, FRAME_JSON, request, NULL, err)
               ? frame_receive_json(socket, MAX_ANSWER_BYTES, fds, err)
               : NULL;
}

static bool tell(int connection, json_t *request, error *err)
{
    AUTO_JSON json_t *result = call(connection, request, NULL, err);
    return result != NULL;
}

static int to_monitor(const isolation *iso, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    /* A loop that watches the lifeline makes it non-blocking. */
    do {
        if (unix_socket_send(iso->monitor, SPAN("+"), SPAN(""), &(fd_list){{theirs}, 1}) > 0)
            return TAKE_FD(ours);
    } while (errno == EAGAIN && poll(&(struct pollfd){iso->monitor, POLLOUT, 0}, 1, -1) != 0);
    error_format(err, ERR_INTERNAL, MONITOR_PROGRAM " cannot be reached: %s", strerror(errno));
    return -1;
}

/* A supervisor can write in its folder, and could put a link to another's socket there. */
static int connect_beneath(const isolation *iso, const char *path, error *err)
{
    AUTO_FD int socket = file_open_resolving(iso->state, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (socket < 0) {
        errno = errno == ENOENT || errno == ELOOP ? ECONNREFUSED : errno;
        error_errno(err, errno, "connect");
        return -1;
    }
    AUTO_FREE char *address = xasprintf("/proc/self/fd/%d", socket);
    return unix_socket_connect(AT_FDCWD, address, err);
}

static int to_shim(const isolation *iso, const char *dir, error *err)
{
    AUTO_FREE char *path = xasprintf(SHIMS_FOLDER "%s", strrchr(dir, '/'));
    int socket = connect_beneath(iso, path, err);
    if (socket >= 0)
        fcntl(socket, F_SETFL, 0);
    return socket;
}

json_t *isolation_template_catalog(const isolation *iso, error *err)
{
    return call(to_monitor(iso, err), json_pack("{ss}", "op", MONITOR_TEMPLATES), NULL, err);
}

char *isolation_find_template(const isolation *iso, const char *name, error *err)
{
    /* Longer than any name or alias, and than the error's quotation of it. */
    span bounded = {name, strnlen(name, KIB)};
    json_t *request =
        json_pack("{ss so}", "op", MONITOR_FIND_TEMPLATE, "name", json_from_text(bounded));
    AUTO_JSON json_t *found = call(to_monitor(iso, err), request, NULL, err);
    return found ? xstrdup(json_get_string(found, "template_dir")) : NULL;
}

template *isolation_open_template(const isolation *iso, const char *dir, error *err)
{
    json_t *request = json_pack("{ss ss}", "op", MONITOR_MANIFEST, "template_dir", dir);
    AUTO_JSON json_t *manifest = call(to_monitor(iso, err), request, NULL, err);
    return manifest ? template_from_manifest(dir, manifest, err) : NULL;
}

static int keeper_of(const isolation *iso, const template *t)
{
    return (int)json_get_integer(iso->keepers, template_dir(t), -1);
}

bool isolation_warm(isolation *iso, const template *t, error *err)
{
    if (keeper_of(iso, t) >= 0)
        return true;
    fd_list got = {0};
    json_t *request = json_pack("{ss ss}", "op", MONITOR_KEEPER, "template_dir", template_dir(t));
    AUTO_JSON json_t *result = call(to_monitor(iso, err), request, &got, err);
    if (!result)
        return false;
    json_object_set_new(iso->keepers, template_dir(t), json_integer(got.fds[0]));
    log_info("keeper_started", "template", template_name(t), "version", template_version(t));
    return true;
}

void isolation_cool(isolation *iso, const template *t)
{
    fd_close(&(int){keeper_of(iso, t)});
    json_object_del(iso->keepers, template_dir(t));
}

static bool ask_keeper(isolation *iso, const template *t, const fd_list *fds, error *err)
{
    return isolation_warm(iso, t, err) &&
           (unix_socket_send(keeper_of(iso, t), SPAN("+"), SPAN(""), fds) > 0 ||
            error_errno(err, errno, "start a sandbox"));
}

static json_t *describe_place(const isolation *iso, isolation_place place)
{
    return json_pack("{ss si}", "folder", folder_of(iso, place.dir), "uid_slot", place.uid_slot);
}

int isolation_start(isolation *iso, const isolation_spec *spec, error *err)
{
    AUTO_JSON json_t *request = describe_place(iso, spec->place);
    json_object_update_new(
        request, json_pack("{so sO sO sO*}", "limits", sandbox_limits_to_json(&spec->limits), "env",
                           spec->env, "network", spec->network, "mounts", spec->mounts));
    json_object_update_new(request,
                           json_pack("{ss ss*}", "isolation", isolation_kind_name(spec->kind),
                                     "platform", spec->platform));
    AUTO_FD int ours = -1;
    AUTO_FD_LIST fd_list fds = {{-1, [KEEPER_FD_REQUEST_FILE] = json_file_new(request, err)},
                                KEEPER_FD_COUNT};
    if (fds.fds[KEEPER_FD_REQUEST_FILE] < 0 ||
        !unix_socket_pair(&ours, &fds.fds[KEEPER_FD_CONNECTION], err))
        return -1;
    if (ask_keeper(iso, spec->template, &fds, err))
        return TAKE_FD(ours);
    if (err->code != ERR_UNAVAILABLE)
        return -1;
    log_warning("keeper_lost", "template", template_name(spec->template));
    isolation_cool(iso, spec->template);
    *err = (error){0};
    return ask_keeper(iso, spec->template, &fds, err) ? TAKE_FD(ours) : -1;
}

int isolation_connect(const isolation *iso, const char *dir, sandbox_service service, error *err)
{
    const char *name = service == SANDBOX_INIT ? INIT_SOCKET_NAME : SUPERVISOR_SOCKET;
    AUTO_FREE char *relayed = xasprintf("%s/" GVISOR_FOLDER "/%s", folder_of(iso, dir), name);
    AUTO_FREE char *direct = xasprintf("%s/%s", folder_of(iso, dir), name);
    bool is_relayed = faccessat(iso->state, relayed, F_OK, 0) == 0;
    return connect_beneath(iso, is_relayed ? relayed : direct, err);
}

int isolation_connect_history(const isolation *iso, isolation_place place, error *err)
{
    AUTO_JSON json_t *request = describe_place(iso, place);
    json_object_set_new(request, "op", json_string(MONITOR_HISTORY));
    AUTO_FD int connection = to_monitor(iso, err);
    if (connection < 0 || !frame_send_json(connection, FRAME_JSON, request, NULL, err))
        return -1;
    fcntl(connection, F_SETFL, O_NONBLOCK);
    return TAKE_FD(connection);
}

void isolation_release_volume(isolation *iso, const char *dir)
{
    fd_close(&(int){(int)json_get_integer(iso->volumes, dir, -1)});
    json_object_del(iso->volumes, dir);
}

static bool pass_to_volume(isolation *iso, const char *dir, uint32_t size_mb, int call, error *err)
{
    if (!json_object_get(iso->volumes, dir)) {
        AUTO_JSON json_t *request = json_pack("{ss ss si}", "op", MONITOR_VOLUME, "folder",
                                              folder_of(iso, dir), "size_mb", size_mb);
        AUTO_FD int channel = to_monitor(iso, err);
        if (channel < 0 || !frame_send_json(channel, FRAME_JSON, request, NULL, err))
            return false;
        fcntl(channel, F_SETFL, O_NONBLOCK);
        json_object_set_new(iso->volumes, dir, json_integer(TAKE_FD(channel)));
    }
    return unix_socket_send((int)json_get_integer(iso->volumes, dir, -1), SPAN("+"), SPAN(""),
                            &(fd_list){{call}, 1}) > 0 ||
           error_errno(err, errno, "reach the volume");
}

int isolation_connect_volume(isolation *iso, const char *dir, uint32_t size_mb, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    fcntl(ours, F_SETFL, O_NONBLOCK);
    if (pass_to_volume(iso, dir, size_mb, theirs, err))
        return TAKE_FD(ours);
    if (err->code != ERR_UNAVAILABLE)
        return -1;
    isolation_release_volume(iso, dir);
    return pass_to_volume(iso, dir, size_mb, theirs, err) ? TAKE_FD(ours) : -1;
}

bool isolation_holds(const isolation *iso, const char *dir)
{
    AUTO_FD int socket = to_shim(iso, dir, NULL);
    return socket >= 0;
}

bool isolation_bounds_disk(const isolation *iso, const char *dir)
{
    AUTO_FREE char *path = xasprintf("%s/" SANDBOX_FILES_IMAGE, folder_of(iso, dir));
    return faccessat(iso->state, path, F_OK, 0) == 0;
}

bool isolation_freeze(const isolation *iso, const char *dir, bool frozen, error *err)
{
    return tell(to_shim(iso, dir, err), json_pack("{ss sb}", "op", SHIM_FREEZE, "frozen", frozen),
                err);
}

bool isolation_save(const isolation *iso, const char *dir, error *err)
{
    return tell(to_shim(iso, dir, err), json_pack("{ss}", "op", SHIM_SAVE), err) ||
           error_wrap(err, "save the sandbox's memory");
}

bool isolation_set_network(const isolation *iso, const char *dir, json_t *network, error *err)
{
    return tell(to_shim(iso, dir, err),
                json_pack("{ss sO}", "op", SHIM_NETWORK, "network", network), err);
}

json_t *isolation_network_report(const isolation *iso, const char *dir, error *err)
{
    AUTO_FD int shim = to_shim(iso, dir, err);
    AUTO_JSON json_t *request = json_pack("{ss}", "op", SHIM_NETWORK_REPORT);
    AUTO_FRAME frame answer = {0};
    return shim >= 0 && frame_send_json(shim, FRAME_JSON, request, NULL, err) &&
                   frame_receive(shim, sizeof(network_report), &answer, err) &&
                   (answer.kind == FRAME_DATA || frame_error(&answer, err))
               ? network_report_to_json(answer.payload)
               : NULL;
}

bool isolation_measure(const isolation *iso, const char *dir, isolation_usage *usage, error *err)
{
    AUTO_JSON json_t *result =
        call(to_shim(iso, dir, err), json_pack("{ss}", "op", SHIM_MEASURE), NULL, err);
    *usage = (isolation_usage){json_get_integer(result, "cpu_ns", 0),
                               json_get_integer(result, "memory_bytes", 0),
                               json_get_integer(result, "cache_bytes", 0)};
    return result != NULL;
}

static json_t *call_on_folder(const isolation *iso, const char *op, const char *dir, error *err)
{
    json_t *request = json_pack("{ss ss}", "op", op, "folder", folder_of(iso, dir));
    return call(to_monitor(iso, err), request, NULL, err);
}

int64_t isolation_measure_disk(const isolation *iso, const char *dir)
{
    AUTO_JSON json_t *result = call_on_folder(iso, MONITOR_DISK_USAGE, dir, NULL);
    return json_get_integer(result, "bytes", 0);
}

json_t *isolation_list_layers(const isolation *iso, error *err)
{
    return call(to_monitor(iso, err), json_pack("{ss}", "op", MONITOR_LAYERS), NULL, err);
}

static json_t *describe_files(const isolation *iso, const char *op, isolation_place place,
                              const template *t)
{
    json_t *request = describe_place(iso, place);
    json_object_update_new(request,
                           json_pack("{ss ss}", "op", op, "template_dir", template_dir(t)));
    return request;
}

bool isolation_copy(const isolation *iso, isolation_place from, const isolation_place *to,
                    size_t count, const template *t, bool files_only, error *err)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(targets, describe_place(iso, to[i]));
    json_t *request = describe_files(iso, MONITOR_COPY, from, t);
    json_object_update_new(request, json_pack("{so sb}", "to", targets, "files_only", files_only));
    return tell(to_monitor(iso, err), request, err) || error_wrap(err, "copy the sandbox's files");
}

/* Consumes the request. */
static bool open_stream(const isolation *iso, json_t *request, isolation_stream *out, error *err)
{
    AUTO_JSON json_t *owned = request;
    AUTO_FD int connection = to_monitor(iso, err);
    fd_list got = {{-1}, 0};
    AUTO_JSON json_t *answer =
        connection >= 0 && frame_send_json(connection, FRAME_JSON, request, NULL, err)
            ? frame_receive_json(connection, MAX_ANSWER_BYTES, &got, err)
            : NULL;
    if (answer)
        *out = (isolation_stream){got.fds[0], TAKE_FD(connection)};
    return answer != NULL;
}

bool isolation_pack(const isolation *iso, isolation_place from, const template *t,
                    isolation_stream *out, error *err)
{
    return open_stream(iso, describe_files(iso, MONITOR_PACK, from, t), out, err);
}

bool isolation_unpack(const isolation *iso, isolation_place to, const template *t,
                      uint64_t max_bytes, isolation_stream *out, error *err)
{
    json_t *request = describe_files(iso, MONITOR_UNPACK, to, t);
    json_object_set_new(request, "max_bytes", json_integer((json_int_t)max_bytes));
    return open_stream(iso, request, out, err);
}

static json_t *describe_volume(const isolation *iso, const char *op, const char *dir,
                               uint32_t size_mb)
{
    return json_pack("{ss ss si}", "op", op, "folder", folder_of(iso, dir), "size_mb", size_mb);
}

bool isolation_pack_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                           isolation_stream *out, error *err)
{
    return open_stream(iso, describe_volume(iso, MONITOR_PACK_VOLUME, dir, size_mb), out, err);
}

bool isolation_unpack_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                             isolation_stream *out, error *err)
{
    return open_stream(iso, describe_volume(iso, MONITOR_UNPACK_VOLUME, dir, size_mb), out, err);
}

bool isolation_stream_finish(isolation_stream *s, error *err)
{
    fd_close(&s->bytes);
    AUTO_FD int outcome = TAKE_FD(s->outcome);
    AUTO_JSON json_t *result = frame_receive_json(outcome, MAX_ANSWER_BYTES, NULL, err);
    return result != NULL;
}

bool isolation_forget_variables(const isolation *iso, const char *dir, error *err)
{
    AUTO_JSON json_t *result = call_on_folder(iso, MONITOR_FORGET_VARIABLES, dir, err);
    return result != NULL;
}

/* A shim that ends in good order removes its socket last. */
void isolation_stop(const isolation *iso, const char *dir)
{
    tell(to_shim(iso, dir, NULL), json_pack("{ss}", "op", SHIM_STOP), NULL);
    AUTO_FREE char *path = xasprintf(SHIMS_FOLDER "%s", strrchr(dir, '/'));
    if (faccessat(iso->state, path, F_OK, 0) == 0)
        json_decref(call_on_folder(iso, MONITOR_SWEEP, dir, NULL));
}

bool isolation_destroy(const isolation *iso, const char *dir, error *err)
{
    AUTO_JSON json_t *result = call_on_folder(iso, MONITOR_REMOVE, dir, err);
    return result != NULL;
}
