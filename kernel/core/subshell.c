/* The subshells' lives. Control requests that need the interpreter get a nameless one, as the
 * service thread must never wait for that. */
#include "base/alloc.h"
#include "core/content.h"
#include "core/kernel_private.h"

#include <signal.h>
#include <sys/eventfd.h>

enum { MAX_SUBSHELLS = 256, MAX_WAITING_ON_CONTROL = 1000, CLOSE_WAIT_S = 1 };

static _Thread_local subshell *current;

subshell *subshell_current(void)
{
    return current;
}

static bool subshell_open(subshell *s, kernel *k, channel_kind kind, error *err)
{
    *s = (subshell){.kernel = k, .channel = kind};
    inbox_init(&s->waiting);
    s->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return s->wake_fd >= 0 || error_errno(err, errno, "make an eventfd");
}

static void subshell_close(subshell *s)
{
    inbox_clear(&s->waiting);
    buffer_release(&s->failure);
    fd_close(&s->wake_fd);
}

bool subshell_open_parent(kernel *k, error *err)
{
    current = &k->parent;
    return subshell_open(current, k, CHANNEL_SHELL, err);
}

void kernel_enter_subshell(subshell *child)
{
    current = child;
    /* The programs that a cell starts would inherit the service thread's mask. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

static void end_child(subshell *s)
{
    kernel *k = s->kernel;
    pthread_mutex_lock(&k->shell_lock);
    LIST_REMOVE(s, link);
    k->named_children -= s->channel == CHANNEL_SHELL;
    subshell_close(s);
    free(s);
    pthread_cond_signal(&k->child_ended);
    pthread_mutex_unlock(&k->shell_lock);
}

void kernel_leave_subshell(void)
{
    end_child(TAKE(current));
}

static void *launch_child(void *data)
{
    subshell *s = data;
    if (!s->kernel->language.start_subshell(s->kernel->self, s, s->id))
        end_child(s);
    return NULL;
}

/* Call it under shell_lock. */
static subshell *start_child(kernel *k, channel_kind kind, error *err)
{
    AUTO_FREE subshell *s = xalloc(sizeof *s);
    if (!subshell_open(s, k, kind, err))
        return NULL;
    if (kind == CHANNEL_SHELL)
        id_uuid(s->id);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, launch_child, s);
    if (failure) {
        subshell_close(s);
        error_errno(err, failure, "start a thread");
        return NULL;
    }
    pthread_detach(thread);
    LIST_INSERT_HEAD(&k->children, s, link);
    k->named_children += kind == CHANNEL_SHELL;
    return TAKE(s);
}

static bool is_listed(const subshell *s)
{
    return s->channel == CHANNEL_SHELL && !s->is_deleted;
}

subshell *subshell_find(kernel *k, json_slice id)
{
    subshell *s = LIST_FIRST(&k->children);
    while (s && !(is_listed(s) && json_slice_is(id, s->id)))
        s = LIST_NEXT(s, link);
    return s;
}

static void answer_create(kernel *k, span request, buffer *content)
{
    (void)request;
    error err;
    error_format(&err, ERR_BUSY, "a kernel may have at most %d subshells", MAX_SUBSHELLS);
    const subshell *s =
        k->named_children < MAX_SUBSHELLS ? start_child(k, CHANNEL_SHELL, &err) : NULL;
    if (s)
        buffer_printf(content, "{\"status\":\"ok\",\"subshell_id\":\"%s\"}", s->id);
    else
        content_write_refusal(content, "RequestRefused", err.message);
}

static void answer_delete(kernel *k, span request, buffer *content)
{
    subshell *s = subshell_find(k, json_scan_member(request, "subshell_id"));
    if (!s) {
        content_write_unknown_subshell(content);
        return;
    }
    s->is_deleted = true;
    eventfd_write(s->wake_fd, 1);
    buffer_add_text(content, "{\"status\":\"ok\"}");
}

static void answer_list(kernel *k, span request, buffer *content)
{
    (void)request;
    buffer_add_text(content, "{\"status\":\"ok\",\"subshell_id\":[");
    const char *separator = "";
    const subshell *s;
    LIST_FOREACH (s, &k->children, link) {
        if (is_listed(s))
            buffer_printf(content, "%s\"%s\"", TAKE_VALUE(separator, ","), s->id);
    }
    buffer_add_text(content, "]}");
}

bool subshell_answer(kernel *k, const message *request, buffer *content)
{
    static const struct {
        const char *type;
        void (*answer)(kernel *k, span request, buffer *content);
    } requests[] = {
        {"create_subshell_request", answer_create},
        {"delete_subshell_request", answer_delete},
        {"list_subshell_request", answer_list},
    };
    for (size_t i = 0; k->language.start_subshell && i < ARRAY_LEN(requests); i++) {
        if (!message_is(request, requests[i].type))
            continue;
        pthread_mutex_lock(&k->shell_lock);
        requests[i].answer(k, message_get_parts(request)->content, content);
        pthread_mutex_unlock(&k->shell_lock);
        return true;
    }
    return false;
}

static bool add_to_control_inbox(kernel *k, message **request, error *err)
{
    subshell *s = LIST_FIRST(&k->children);
    while (s && s->channel != CHANNEL_CONTROL)
        s = LIST_NEXT(s, link);
    if (!s && !(s = start_child(k, CHANNEL_CONTROL, err)))
        return false;
    if (s->waiting.count >= MAX_WAITING_ON_CONTROL || s->waiting.bytes > MESSAGE_MAX_BYTES)
        return error_set(err, ERR_BUSY, "too many control requests wait for an earlier one");
    inbox_add(&s->waiting, request);
    eventfd_write(s->wake_fd, 1);
    return true;
}

bool subshell_take_control(kernel *k, message **request, error *err)
{
    pthread_mutex_lock(&k->shell_lock);
    bool is_taken = add_to_control_inbox(k, request, err);
    pthread_mutex_unlock(&k->shell_lock);
    return is_taken;
}

bool subshell_close_all(kernel *k)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += CLOSE_WAIT_S;
    k->shutting_down = true;
    pthread_mutex_lock(&k->shell_lock);
    const subshell *s;
    LIST_FOREACH (s, &k->children, link)
        eventfd_write(s->wake_fd, 1);
    while (!LIST_EMPTY(&k->children) &&
           pthread_cond_timedwait(&k->child_ended, &k->shell_lock, &deadline) == 0)
        continue;
    bool all_ended = LIST_EMPTY(&k->children);
    pthread_mutex_unlock(&k->shell_lock);
    if (all_ended)
        subshell_close(&k->parent);
    return all_ended;
}
