#include "cluster/shelver.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "builder/carried.h"
#include "builder/shelf.h"
#include "cluster/copies.h"
#include "cluster/copy_index.h"
#include "ipc/unix_socket.h"
#include "protocol/cluster.h"
#include "templates/template.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

static bool pack(json_t *wanted, int fd, error *err)
{
    AUTO_JSON json_t *manifest =
        json_pack("{s{sO sO}}", "template", "name", json_object_get(wanted, "name"), "version",
                  json_object_get(wanted, "version"));
    return export_write_manifest(fd, manifest, err) && carried_template_write(wanted, fd, err) &&
           export_write_piece(fd, EXPORT_PART_END, SPAN(""), err);
}

static bool unpack(const json_t *wanted, int fd, error *err)
{
    AUTO_EXPORT_READER export_reader *reader = export_reader_new(fd);
    AUTO_JSON json_t *manifest = export_read_manifest(reader, err);
    return manifest && carried_template_install(wanted, reader, err);
}

/* ERR_NOT_FOUND if the store lacks it. */
static bool settle(const json_t *wanted, error *err)
{
    const char *name = json_get_string(wanted, "name");
    const char *version = json_get_string(wanted, "version");
    AUTO_FREE char *store = paths_template_dir();
    AUTO_FREE char *dir = xasprintf("%s/%s/%s", store, name, version);
    if (access(dir, F_OK) < 0)
        return error_errno(err, errno, "find %s", dir);
    AUTO(shelf_close) shelf s = {.fd = -1};
    return !json_is_true(json_object_get(wanted, "is_current")) ||
           (shelf_open(&s, err) && shelf_make_current(&s, name, version, NULL, err));
}

static bool check_names(const json_t *wanted, error *err)
{
    return (template_is_name(json_get_string(wanted, "name") ?: "") &&
            template_is_name(json_get_string(wanted, "version") ?: "")) ||
           error_set(err, ERR_INVALID, "the request names no template version");
}

static void answer(int channel)
{
    error err = {0};
    AUTO_FD_LIST fd_list fds = {{-1}, 0};
    AUTO_JSON json_t *request = frame_receive_json(channel, 64 * KIB, &fds, &err);
    bool packs = strcmp(json_get_string(request, "op") ?: "", CLUSTER_PUBLISH) == 0;
    if (request && check_names(request, &err) &&
        (packs ? pack(request, fds.fds[0], &err)
               : (fds.count == 0 || unpack(request, fds.fds[0], &err)) && settle(request, &err)))
        frame_send_json(channel, FRAME_END, NULL, NULL, NULL);
    else
        frame_send_error(channel, &err);
}

static void serve(int control)
{
    AUTO_FREE char *store = paths_template_dir();
    clearenv();
    setenv("CELLBRIDGE_TEMPLATE_DIR", store, 1);
    signal(SIGCHLD, SIG_IGN);
    for (char byte;;) {
        AUTO_FD_LIST fd_list fds = {0};
        if (unix_socket_receive(control, &byte, 1, &fds) <= 0)
            return;
        if (fds.count != 1 || fork() != 0)
            continue;
        signal(SIGCHLD, SIG_DFL);
        answer(fds.fds[0]);
        _exit(0);
    }
}

int shelver_start(error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, errno, "make a socket pair");
        return -1;
    }
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        fd_close(&ours);
        dup2(theirs, STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        serve(STDIN_FILENO);
        _exit(0);
    }
    if (pid < 0)
        error_errno(err, errno, "fork");
    return pid < 0 ? -1 : TAKE_FD(ours);
}

static char *holder_of(const json_t *request)
{
    return xasprintf(SHELVER_GROUP "%s.%s", json_get_string(request, "name"),
                     json_get_string(request, "version"));
}

/* Has the shelver take up the request, with the other end of *stream. Gives the call's channel. */
static int begin(int shelver, const json_t *request, int *stream, error *err)
{
    AUTO_FD int theirs = -1;
    AUTO_FD int channel = cluster_channel_open(shelver, err);
    return unix_socket_pair(stream, &theirs, err) &&
                   cluster_channel_send(channel, json_deep_copy(request), theirs, err)
               ? TAKE_FD(channel)
               : -1;
}

/* Consumes the result of our side. A stream that broke off is better explained by the other. */
static json_t *conclude(int channel, int *stream, json_t *result, error *err)
{
    AUTO_JSON json_t *ours = result;
    fd_close(stream);
    error why;
    AUTO_JSON json_t *theirs = cluster_channel_receive(channel, &why);
    if (!theirs && (ours || err->code == ERR_INVALID))
        *err = why;
    return theirs ? TAKE(ours) : NULL;
}

json_t *shelver_publish(int shelver, bucket *b, const json_t *request, error *err)
{
    AUTO_FD int stream = -1;
    AUTO_FD int channel = check_names(request, err) ? begin(shelver, request, &stream, err) : -1;
    if (channel < 0)
        return NULL;
    AUTO_FREE char *holder = holder_of(request);
    return conclude(channel, &stream, copies_store(b, holder, NULL, NULL, stream, err), err);
}

static json_t *install_if_missing(int shelver, bucket *b, const json_t *request, error *err)
{
    json_t *found = cluster_channel_call(shelver, json_deep_copy(request), -1, err);
    if (found || err->code != ERR_NOT_FOUND)
        return found;
    AUTO_FREE char *holder = holder_of(request);
    const char *copy = json_get_string(request, "copy");
    if (!copy_is_key(copy) || !span_is((span){copy, (size_t)(basename(copy) - copy) - 1}, holder)) {
        error_format(err, ERR_OUTAGE, "%s is not in the bucket yet; try again shortly", holder);
        return NULL;
    }
    AUTO_FD int stream = -1;
    AUTO_FD int channel = begin(shelver, request, &stream, err);
    return channel < 0 ? NULL : conclude(channel, &stream, copies_fetch(b, copy, stream, err), err);
}

/* One at a time, so that the many sandboxes which wait for one version fetch it once. */
json_t *shelver_install(int shelver, bucket *b, const json_t *request, error *err)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (!check_names(request, err))
        return NULL;
    pthread_mutex_lock(&turn);
    json_t *result = install_if_missing(shelver, b, request, err);
    pthread_mutex_unlock(&turn);
    return result;
}
