#include "zygote/zygote.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/privilege.h"
#include "ipc/spawn.h"
#include "zygote/call.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A kernel stays the zygote's child, so it is the zygote that learns how it ended. */
typedef struct {
    pid_t pid;
    int pidfd;
    int call;
} child;

/* Where a child keeps its call once it has closed all else. */
enum { CHILD_CALL_FD = 0 };

/* The child is in the sandbox's pid namespace from birth, but the sandbox can look into it only
 * once it is dumpable, and by then it holds no descriptor of the zygote's. */
static bool join_sandbox(const zygote_target *target, int call, error *err)
{
    if (!process_limits_apply(&target->process_limits, target->cgroups.fds, target->cgroups.count,
                              err))
        return false;
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++) {
        if (setns(target->namespaces[i], 0) < 0)
            return error_errno(err, errno, "enter the sandbox");
    }
    if (!process_place_fds(&call, 1))
        return error_errno(err, errno, "close the zygote's descriptors");
    return privilege_drop(SPAWN_USER_ID, SPAWN_USER_ID, 0, err) &&
           prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0;
}

static json_t *answer_spawn(error *err)
{
    fd_list given = {0};
    AUTO_JSON json_t *request =
        frame_receive_json(CHILD_CALL_FD, SPAWN_MAX_REQUEST_LEN, &given, err);
    if (!request || !spawn_prepare(request, err))
        return NULL;
    AUTO_JSON json_t *started = json_pack("{s:i}", "pid", getpid());
    fd_list self = {{process_open(getpid())}, 1};
    if (!frame_send_json(CHILD_CALL_FD, FRAME_JSON, started, &self, err) ||
        !process_place_fds(given.fds, given.count))
        return NULL;
    return TAKE(request);
}

static json_t *become_kernel(int call)
{
    zygote_target target;
    if (!zygote_call_await_target(call, &target))
        _exit(0);
    error err = {0};
    if (!join_sandbox(&target, call, &err)) {
        /* An unanswered call makes the supervisor start a cold kernel instead. */
        log_error("zygote_join_failed", "cause", err.message);
        shutdown(call, SHUT_RDWR);
        shutdown(CHILD_CALL_FD, SHUT_RDWR);
        _exit(1);
    }
    json_t *request = answer_spawn(&err);
    if (!request) {
        frame_send_error(CHILD_CALL_FD, &err);
        _exit(1);
    }
    return request;
}

static bool watch_child(int epoll, pid_t pid, int call)
{
    child *c = xalloc(sizeof *c);
    *c = (child){pid, process_open(pid), call};
    struct epoll_event ended = {.events = EPOLLIN, .data.ptr = c};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, c->pidfd, &ended) == 0)
        return true;
    /* A child that nobody reaps would keep its sandbox from ever ending. */
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    fd_close(&c->pidfd);
    fd_close(&c->call);
    free(c);
    return false;
}

static void report_ending(int epoll, child *c)
{
    int status;
    if (waitpid(c->pid, &status, 0) == c->pid) {
        AUTO_JSON json_t *result = spawn_result(status);
        frame_send_json(c->call, FRAME_END, result, NULL, NULL);
    }
    epoll_ctl(epoll, EPOLL_CTL_DEL, c->pidfd, NULL);
    fd_close(&c->pidfd);
    fd_close(&c->call);
    free(c);
}

pid_t zygote_fork(const zygote_hooks *hooks)
{
    hooks->before_fork();
    pid_t pid = fork();
    /* First, as a handler may close a file by a number that is about to mean another. */
    if (pid == 0)
        hooks->after_fork_in_child();
    else
        hooks->after_fork_in_parent();
    return pid;
}

/* Returns the request in the child, and NULL in the zygote. */
static json_t *fork_into(const zygote_hooks *hooks, int epoll, fd_list *fds, size_t *child_count)
{
    if (fds->count != ZYGOTE_FD_COUNT || setns(fds->fds[ZYGOTE_FD_PID_NAMESPACE], CLONE_NEWPID) < 0)
        return NULL;
    pid_t pid = zygote_fork(hooks);
    if (pid == 0)
        return become_kernel(fds->fds[ZYGOTE_FD_CALL]);
    if (pid > 0)
        *child_count += watch_child(epoll, pid, TAKE_FD(fds->fds[ZYGOTE_FD_CALL]));
    return NULL;
}

json_t *zygote_serve(const zygote_hooks *hooks, const zygote_options *options, error *err)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    bool serving = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
                   epoll_ctl(epoll, EPOLL_CTL_ADD, ZYGOTE_CONTROL_FD, &event) == 0 &&
                   (!options->is_branch || send(ZYGOTE_CONTROL_FD, "+", 1, MSG_NOSIGNAL) == 1);
    size_t child_count = 0;
    while (serving) {
        int wait_ms = options->is_branch && child_count == 0 ? options->idle_ms : -1;
        if (TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, wait_ms)) != 1)
            break;
        if (event.data.ptr) {
            report_ending(epoll, event.data.ptr);
            child_count--;
            continue;
        }
        branch_key key = {0};
        fd_list fds = {0};
        serving = zygote_call_receive(ZYGOTE_CONTROL_FD, &key, &fds);
        json_t *request = NULL;
        if (*key.text)
            zygote_call_send(options->router, &key, &fds);
        else if (serving)
            request = fork_into(hooks, epoll, &fds, &child_count);
        /* In the child every old descriptor number now means something else. */
        if (request)
            return request;
        fd_list_close(&fds);
    }
    fd_close(&epoll);
    error_set(err, ERR_UNAVAILABLE, "the zygote's control socket is closed");
    return NULL;
}
