/* The kernel's own thread: control, heartbeat, the pipes, the output timer, and the shell channel
 * while there are subshells. It never needs the interpreter, and sleeps without a timeout. */
#include "base/process.h"
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { STACK_SIZE = 256 * 1024 };

enum { POLL_CONTROL, POLL_HEARTBEAT, POLL_LAUNCHER, POLL_WAKE, POLL_SHELL, POLL_GATE };
enum { POLL_OUTPUT = POLL_GATE + SUBSCRIBER_GATE_FD_COUNT };

/* Held while the thread works. A fork that caught it inside the C library, formatting a date, say,
 * would leave the child with a lock that nobody releases. */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;

static void lock_working(void)
{
    pthread_mutex_lock(&working);
}

static void unlock_working(void)
{
    pthread_mutex_unlock(&working);
}

static void hold_forks_while_working(void)
{
    pthread_atfork(lock_working, unlock_working, unlock_working);
}

/* Returns false if the request has gone to the interpreter. */
static bool answer_control(kernel *k, message **request, buffer *content)
{
    if (message_is(*request, "interrupt_request")) {
        control_interrupt(k);
        buffer_add_text(content, "{\"status\":\"ok\"}");
        return true;
    }
    if (control_answer(k, *request, content) || subshell_answer(k, *request, content))
        return true;
    error err;
    if (!k->language.start_subshell)
        content_write_refusal(content, "UnknownRequest", message_type(*request));
    else if (!subshell_take_control(k, request, &err))
        content_write_refusal(content, "RequestRefused", err.message);
    return *request != NULL;
}

static void handle_control(kernel *k, message **request)
{
    AUTO_BUFFER buffer content = {0};
    /* First of all: publishing the status may have to wait for the cell's output. */
    if (!answer_control(k, request, &content))
        return;
    span header = message_get_parts(*request)->header;
    output_status(k->output, header, "busy");
    router_reply(k, CHANNEL_CONTROL, *request, SPAN(""), buffer_span(&content));
    output_status(k->output, header, "idle");
    if (message_is(*request, "shutdown_request"))
        control_shut_down(k);
}

static void drain_control(kernel *k)
{
    eventfd_read(k->service_wake_fd, &(eventfd_t){0});
    while (true) {
        pthread_mutex_lock(&k->control_lock);
        AUTO_MESSAGE message *request = channel_receive(k->endpoints.channels[CHANNEL_CONTROL]);
        pthread_mutex_unlock(&k->control_lock);
        if (!request)
            return;
        handle_control(k, &request);
    }
}

/* jupyter_client names the program that started a kernel, which should not outlive it. */
static int open_launcher(const kernel *k)
{
    const char *pid = getenv("JPY_PARENT_PID");
    return pid && !k->bridged ? process_open((pid_t)strtol(pid, NULL, 10)) : -1;
}

static void *run(void *data)
{
    kernel *k = data;
    channel *heartbeat = k->endpoints.channels[CHANNEL_HEARTBEAT];
    struct pollfd fds[POLL_OUTPUT + OUTPUT_FD_COUNT] = {
        [POLL_CONTROL] = {channel_fd(k->endpoints.channels[CHANNEL_CONTROL]), POLLIN, POLLIN},
        [POLL_HEARTBEAT] = {channel_fd(heartbeat), POLLIN, POLLIN},
        [POLL_LAUNCHER] = {k->launcher_fd, POLLIN, 0},
        [POLL_WAKE] = {k->service_wake_fd, POLLIN, 0},
        [POLL_SHELL] = {-1, POLLIN, 0},
    };
    int gate_fds[SUBSCRIBER_GATE_FD_COUNT] = {-1, -1};
    if (k->endpoints.gate)
        subscriber_gate_get_fds(k->endpoints.gate, gate_fds);
    for (int i = 0; i < SUBSCRIBER_GATE_FD_COUNT; i++)
        fds[POLL_GATE + i] = (struct pollfd){gate_fds[i], POLLIN, gate_fds[i] < 0 ? 0 : POLLIN};
    int output_fds[OUTPUT_FD_COUNT];
    output_get_fds(k->output, output_fds);
    for (int i = 0; i < OUTPUT_FD_COUNT; i++)
        fds[POLL_OUTPUT + i] = (struct pollfd){output_fds[i], POLLIN, POLLIN};

    while (!k->service_stops) {
        lock_working();
        bool has_control = fds[POLL_CONTROL].revents || fds[POLL_WAKE].revents;
        if (has_control)
            drain_control(k);
        if (has_control || fds[POLL_SHELL].revents)
            fds[POLL_SHELL].fd =
                router_run(k) ? channel_fd(k->endpoints.channels[CHANNEL_SHELL]) : -1;
        if (fds[POLL_HEARTBEAT].revents)
            channel_serve(heartbeat);
        if (fds[POLL_GATE].revents || fds[POLL_GATE + 1].revents)
            subscriber_gate_serve(k->endpoints.gate);
        if (fds[POLL_LAUNCHER].revents) {
            fds[POLL_LAUNCHER].fd = -1;
            control_shut_down(k);
        }
        output_service(k->output);
        unlock_working();
        if (!k->service_stops)
            poll(fds, ARRAY_LEN(fds), -1);
    }
    return NULL;
}

bool service_start(kernel *k, error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hold_forks_while_working);
    k->launcher_fd = open_launcher(k);
    /* Signals are for the interpreter's threads. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = pthread_create(&k->service_thread, &attributes, run, k);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    k->service_runs = failure == 0;
    return k->service_runs || error_errno(err, failure, "start the kernel's service thread");
}

void service_stop(kernel *k)
{
    if (k->service_runs) {
        k->service_stops = true;
        eventfd_write(k->service_wake_fd, 1);
        pthread_join(k->service_thread, NULL);
    }
    fd_close(&k->launcher_fd);
}
