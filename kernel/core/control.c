/* Interrupt, shutdown and kernel_info, which are answered even while a cell runs. */
#include "core/content.h"
#include "core/kernel_private.h"

#include <signal.h>
#include <sys/eventfd.h>

/* How long the interpreter has to end by itself after a shutdown request. */
enum { SHUTDOWN_GRACE_S = 3 };

void kernel_signal_cell(const kernel *k)
{
    kill(getpid(), SIGINT);
    cell_processes_signal(&k->processes, SIGINT);
}

/* The parent's thread is free, and is the one to tell their interpreter. */
static void interrupt_children(kernel *k)
{
    pthread_mutex_lock(&k->shell_lock);
    subshell *s;
    LIST_FOREACH (s, &k->children, link) {
        if (!s->handling)
            continue;
        s->interrupt_count++;
        k->has_interrupted_children = true;
        eventfd_write(k->parent.wake_fd, 1);
    }
    pthread_mutex_unlock(&k->shell_lock);
}

void control_interrupt(kernel *k)
{
    pthread_mutex_lock(&k->interrupt_lock);
    if (k->parent.handling) {
        k->parent.interrupt_count++;
        k->language.interrupt(k->self);
        eventfd_write(k->parent.wake_fd, 1);
    }
    /* A completion or a checkpoint must not use up an interrupt that is meant for a
     * child's cell. */
    if (!k->parent.handling_cell)
        interrupt_children(k);
    pthread_mutex_unlock(&k->interrupt_lock);
}

bool kernel_interrupted(const kernel *k)
{
    return (subshell_current() ?: &k->parent)->interrupt_count > 0;
}

void control_shut_down(kernel *k)
{
    if (atomic_exchange(&k->shutting_down, true))
        return;
    /* An alarm outlasts our threads, and so also ends an exit that hangs. */
    signal(SIGALRM, SIG_DFL);
    alarm(SHUTDOWN_GRACE_S);
    if (subshell_current() != &k->parent)
        control_interrupt(k);
    eventfd_write(k->parent.wake_fd, 1);
}

bool control_answer(kernel *k, const message *request, buffer *content)
{
    if (message_is(request, "kernel_info_request")) {
        buffer_add(content, buffer_span(&k->info_reply));
    } else if (message_is(request, "shutdown_request")) {
        bool restart = content_flag(message_get_parts(request)->content, "restart", false);
        buffer_printf(content, "{\"status\":\"ok\",\"restart\":%s}", restart ? "true" : "false");
    } else {
        return false;
    }
    return true;
}
