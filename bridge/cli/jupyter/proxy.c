#include "cli/jupyter/proxy.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/paths.h"
#include "ipc/abstract_socket.h"
#include "ipc/unix_socket.h"
#include "protocol/zeromq.h"

#include <sodium.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <uuid/uuid.h>

static json_t *ask_for_link(const proxy_target *target, const char *name, const char *secret,
                            error *err)
{
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s, s:b}", "name", name, "secret", secret, "held", target->held);
    uuid_t unused;
    if (target->context)
        json_object_set_new(request,
                            uuid_parse(target->context, unused) == 0 ? "context_id" : "language",
                            json_from_text(span_of(target->context)));
    return client_call(target->bridge, target->sandbox, "POST", "/contexts/sockets", request, err);
}

/* Others can connect to the name too. The server's proof is there before it replies. */
static int accept_link(int listener, const char *secret, error *err)
{
    for (;;) {
        AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            error_errno(err, errno, "accept the bridge's connection");
            return -1;
        }
        AUTO_FD_LIST fd_list link = {0};
        AUTO_JSON json_t *proof = frame_receive_json(fd, ZEROMQ_MAX_JSON_BYTES, &link, &(error){0});
        const char *given = json_get_string(proof, "secret");
        if (link.count == 1 && given && strlen(given) == ZEROMQ_SECRET_DIGITS &&
            sodium_memcmp(given, secret, ZEROMQ_SECRET_DIGITS) == 0)
            return TAKE_FD(link.fds[0]);
    }
}

static int open_link(const proxy_target *target, char **context_id, error *err)
{
    char name[ZEROMQ_NAME_DIGITS + 1], secret[ZEROMQ_SECRET_DIGITS + 1];
    id_random_hex(secret, sizeof secret);
    AUTO_FREE char *address =
        xasprintf(ZEROMQ_SOCKET_PREFIX "%s", id_random_hex(name, sizeof name));
    AUTO_FD int listener = abstract_socket_listen(address, SOCK_NONBLOCK);
    if (listener < 0) {
        error_errno(err, errno, "listen for the bridge");
        return -1;
    }
    AUTO_JSON json_t *reply = ask_for_link(target, name, secret, err);
    int link = reply ? accept_link(listener, secret, err) : -1;
    if (link >= 0 && context_id)
        *context_id = xstrdup(json_get_string(reply, "context_id"));
    return link;
}

/* The rest of the environment stays behind, with the API key and whatever else is secret. */
static void become_proxy(int owner, int link, const fd_list *listeners)
{
    char *environment[3] = {0};
    for (size_t i = 0, count = 0; environ[i] && count + 1 < ARRAY_LEN(environment); i++) {
        span variable = span_of(environ[i]);
        if (span_starts_with(variable, "TMPDIR=") || span_starts_with(variable, "LD_LIBRARY_PATH="))
            environment[count++] = environ[i];
    }
    int fds[ZEROMQ_FIRST_LISTENER_FD + CHANNEL_COUNT] = {-1, -1, -1, owner, link};
    memcpy(fds + ZEROMQ_FIRST_LISTENER_FD, listeners->fds, CHANNEL_COUNT * sizeof *fds);
    AUTO_FREE char *program = paths_lib(ZEROMQ_PROGRAM);
    process_reset_signals();
    if (!process_place_fds(fds, ARRAY_LEN(fds)))
        return;
    execve(program, (char *[]){program, NULL}, environment);
    error err;
    error_format_errno(&err, errno, "run %s", program);
    frame_send_error(ZEROMQ_OWNER_FD, &err);
}

/* It is nobody's child here, and has a session of its own, out of reach of the terminal. */
static int run_detached(const connection_info *info, int link, const fd_list *listeners, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    AUTO_BUFFER buffer file = {0};
    connection_format(info, &file);
    if (!unix_socket_pair(&ours, &theirs, err) ||
        !frame_send(ours, FRAME_JSON, buffer_span(&file), NULL, err))
        return -1;
    pid_t child = fork();
    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            become_proxy(theirs, link, listeners);
        _exit(0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    fd_close(&theirs);
    AUTO_JSON json_t *ready = frame_receive_json(ours, ZEROMQ_MAX_JSON_BYTES, NULL, err);
    if (!ready)
        error_wrap(err, "start " ZEROMQ_PROGRAM);
    return ready ? TAKE_FD(ours) : -1;
}

int proxy_launch(const proxy_target *target, const connection_info *info, const fd_list *listeners,
                 char **context_id, error *err)
{
    AUTO_FD int link = open_link(target, context_id, err);
    return link < 0 ? -1 : run_detached(info, link, listeners, err);
}
