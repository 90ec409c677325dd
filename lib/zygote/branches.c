#include "zygote/branches.h"

#include "ipc/unix_socket.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum {
    MAX_BRANCHES = 8,
    KEYS_REMEMBERED = 64,
    /* A key's first character describes the sandbox, and each of the others is one thing loaded. */
    SHORTEST_KEY = 2,
};

typedef enum { BRANCH_NONE, BRANCH_LOADING, BRANCH_READY } branch_state;

typedef struct {
    branch_state state;
    branch_key key;
    int control;
} branch;

typedef struct {
    branch_key keys[KEYS_REMEMBERED];
    size_t count;
} key_ring;

typedef struct {
    branch branches[MAX_BRANCHES];
    key_ring asked;
    key_ring failed;
} router;

static void remember(key_ring *ring, const branch_key *key)
{
    ring->keys[ring->count++ % KEYS_REMEMBERED] = *key;
}

static size_t common_len(const branch_key *a, const branch_key *b)
{
    size_t len = 0;
    while (a->text[len] && a->text[len] == b->text[len])
        len++;
    return len;
}

static bool begins_with(const branch_key *key, const branch_key *start)
{
    return *start->text && common_len(key, start) == strlen(start->text);
}

/* A branch sends one byte when it is ready, and nothing else before it ends. */
static void review(router *r, branch *b)
{
    char byte;
    while (b->state != BRANCH_NONE) {
        ssize_t got = recv(b->control, &byte, 1, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0 && b->state == BRANCH_LOADING)
            remember(&r->failed, &b->key);
        if (got <= 0)
            fd_close(&b->control);
        b->state = got > 0 ? BRANCH_READY : BRANCH_NONE;
    }
}

/* To the branch that has loaded most of the key. Returns how much that is. */
static size_t pass_on(router *r, const branch_key *key, const fd_list *fds)
{
    const branch *best = NULL;
    for (branch *b = r->branches; b < r->branches + MAX_BRANCHES; b++) {
        review(r, b);
        if (b->state == BRANCH_READY && begins_with(key, &b->key) &&
            (!best || begins_with(&b->key, &best->key)))
            best = b;
    }
    if (!best)
        return 0;
    zygote_call_send(best->control, &(branch_key){0}, fds);
    return strlen(best->key.text);
}

/* Cuts the key down to the most that it shares with an earlier one. */
static void keep_shared_part(router *r, branch_key *key)
{
    size_t longest = 0;
    for (size_t i = 0; i < KEYS_REMEMBERED; i++) {
        size_t len = common_len(key, &r->asked.keys[i]);
        longest = len > longest ? len : longest;
    }
    remember(&r->asked, key);
    key->text[longest] = '\0';
}

/* Only one loads at a time, which bounds the processor time that callers can cause here. */
static branch *place_for(router *r, const branch_key *key)
{
    for (size_t i = 0; i < KEYS_REMEMBERED; i++) {
        if (begins_with(key, &r->failed.keys[i]))
            return NULL;
    }
    branch *place = NULL;
    for (branch *b = r->branches; b < r->branches + MAX_BRANCHES; b++) {
        if (b->state == BRANCH_LOADING)
            return NULL;
        place = b->state == BRANCH_NONE ? b : place;
    }
    return place;
}

/* Returns true in the child, whose control socket is the other end of *control. */
static bool fork_with_control(const zygote_hooks *hooks, int *control)
{
    int ends[2];
    *control = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    pid_t pid = zygote_fork(hooks);
    if (pid == 0) {
        if (!process_place_fds((int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends[1]},
                               ZYGOTE_CONTROL_FD + 1))
            _exit(1);
        return true;
    }
    close(ends[1]);
    *control = ends[0];
    /* A caller can do without a branch, so nobody waits for room. */
    if (pid < 0 || fcntl(*control, F_SETFL, O_NONBLOCK) < 0)
        fd_close(control);
    return false;
}

/* Returns only in a new branch. A call that no branch takes is closed, which refuses it. */
static void route(const zygote_hooks *hooks, router *r, branch_key *key)
{
    for (;;) {
        fd_list fds = {0};
        if (!zygote_call_receive(ZYGOTE_CONTROL_FD, key, &fds))
            _exit(0);
        size_t served_len = pass_on(r, key, &fds);
        fd_list_close(&fds);
        keep_shared_part(r, key);
        size_t len = strlen(key->text);
        branch *b = len >= SHORTEST_KEY && len > served_len ? place_for(r, key) : NULL;
        if (!b)
            continue;
        if (fork_with_control(hooks, &b->control))
            return;
        b->key = *key;
        b->state = b->control >= 0 ? BRANCH_LOADING : BRANCH_NONE;
    }
}

int branches_start(const zygote_hooks *hooks, branch_key *key)
{
    int control;
    *key = (branch_key){0};
    if (!fork_with_control(hooks, &control))
        return control;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        _exit(1);
    /* So that branches need no reaping. */
    struct sigaction before;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    router r = {0};
    route(hooks, &r, key);
    /* A kernel can read its own memory, and this says what other sandboxes have asked for. */
    explicit_bzero(&r, sizeof r);
    sigaction(SIGCHLD, &before, NULL);
    return -1;
}
