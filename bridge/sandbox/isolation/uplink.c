#include "sandbox/isolation/uplink.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/paths.h"
#include "sandbox/isolation/network_policy.h"
#include "sandbox/isolation/network_program.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

enum { RETRY_MS = 1000, THREAD_STACK_SIZE = 256 * 1024 };

struct uplink {
    char *program_path;
    int tap;
    int stop;
    sem_t tap_settled; /* posted once the tap exists, or never will */
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock; /* for what follows */
    json_t *policy;
    pid_t program; /* or -1; only the thread starts and reaps it */
    int control;
    error failure; /* of the last start */
};

const char *uplink_obstacle(void)
{
    return access("/dev/net/tun", R_OK | W_OK) < 0
               ? "let this user open /dev/net/tun (its usual mode is 0666)"
               : NULL;
}

static bool start_program(uplink *u)
{
    error err = {0};
    pthread_mutex_lock(&u->lock);
    u->program = network_program_start(u->program_path, u->tap, &u->control, &err);
    bool runs = u->program > 0 && network_program_send_policy(u->control, u->policy, &err);
    if (!runs && u->failure.code == ERR_NONE)
        log_error("network_failed", "cause", err.message);
    u->failure = err;
    pthread_mutex_unlock(&u->lock);
    return runs;
}

static void end_program(uplink *u)
{
    pthread_mutex_lock(&u->lock);
    if (u->program > 0) {
        kill(u->program, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(u->program, NULL, 0));
    }
    u->program = -1;
    fd_close(&u->control);
    pthread_mutex_unlock(&u->lock);
}

/* False once told to stop. */
static bool await(const uplink *u, int fd, short events, int timeout_ms)
{
    struct pollfd watched[] = {{u->stop, POLLIN, 0}, {fd, events, 0}};
    TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), timeout_ms));
    return !watched[0].revents;
}

static void *serve(void *argument)
{
    uplink *u = argument;
    TEMP_FAILURE_RETRY(sem_wait(&u->tap_settled));
    while (await(u, u->tap, POLLIN, -1)) {
        if (start_program(u) && await(u, u->control, POLLRDHUP, -1))
            log_error("network_failed", "cause", NETWORK_PROGRAM " ended, and its connections too");
        end_program(u);
        await(u, -1, 0, RETRY_MS);
    }
    return NULL;
}

static bool start_thread(uplink *u, error *err)
{
    u->stop = eventfd(0, EFD_CLOEXEC);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int failure = u->stop < 0 ? errno : pthread_create(&u->thread, &attributes, serve, u);
    pthread_attr_destroy(&attributes);
    u->has_thread = failure == 0;
    return u->has_thread || error_errno(err, failure, "start the network thread");
}

uplink *uplink_new(int netns, const json_t *policy, error *err)
{
    uplink *u = xalloc(sizeof *u);
    *u = (uplink){
        .program_path = paths_lib(NETWORK_PROGRAM),
        .tap = -1,
        .stop = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .policy = json_deep_copy(policy),
        .program = -1,
        .control = -1,
    };
    sem_init(&u->tap_settled, 0, 0);
    bool ready = network_policy_check(policy, err) && (uplink_obstacle() || start_thread(u, err)) &&
                 (setns(netns, CLONE_NEWNET) == 0 || error_errno(err, errno, "enter the network"));
    if (!ready)
        uplink_free(TAKE(u));
    return u;
}

static bool make_tap_if_needed(uplink *u, const json_t *policy, error *err)
{
    if (!u->has_thread || u->tap >= 0 || json_is_true(json_object_get(policy, "offline")))
        return true;
    if (access(u->program_path, X_OK) < 0)
        return error_set(err, ERR_INTERNAL, "%s cannot be run: install cellbridge again",
                         u->program_path);
    u->tap = network_program_make_tap(err);
    return u->tap >= 0 && sem_post(&u->tap_settled) == 0;
}

bool uplink_connect(uplink *u, error *err)
{
    return make_tap_if_needed(u, u->policy, err);
}

void uplink_free(uplink *u)
{
    if (!u)
        return;
    if (u->has_thread) {
        eventfd_write(u->stop, 1);
        sem_post(&u->tap_settled);
        pthread_join(u->thread, NULL);
    }
    fd_close(&u->tap);
    fd_close(&u->stop);
    json_decref(u->policy);
    free(u->program_path);
    free(u);
}

static bool enforce(uplink *u, const json_t *policy, error *err)
{
    if (u->failure.code != ERR_NONE)
        return error_set(err, u->failure.code, "%s", u->failure.message);
    if (u->program < 0)
        return make_tap_if_needed(u, policy, err);
    if (network_program_send_policy(u->control, policy, err))
        return true;
    kill(u->program, SIGKILL);
    return false;
}

bool uplink_set_policy(uplink *u, const json_t *policy, error *err)
{
    pthread_mutex_lock(&u->lock);
    bool taken = network_policy_check(policy, err) && enforce(u, policy, err);
    if (taken) {
        json_decref(u->policy);
        u->policy = json_deep_copy(policy);
    }
    pthread_mutex_unlock(&u->lock);
    return taken;
}
