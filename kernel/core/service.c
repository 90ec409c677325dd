/* The kernel's own thread: control, heartbeat, the pipes and the output timer. It never needs the
 * interpreter, and sleeps without a timeout. */
#include "base/process.h"
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { STACK_SIZE = 256 * 1024 };

enum { POLL_CONTROL, POLL_HEARTBEAT, POLL_LAUNCHER, POLL_STOP, POLL_GATE };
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

static void handle_control(kernel *k, const message *request)
{
    AUTO_BUFFER buffer content = {0};
    /* First of all: publishing the status may have to wait for the cell's output. */
    if (message_is(request, "interrupt_request")) {
        control_interrupt(k);
        buffer_add_text(&content, "{\"status\":\"ok\"}");
    } else if (!control_answer(k, request, &content)) {
        content_write_refusal(&content, "UnknownRequest", message_type(request));
    }
    span header = message_get_parts(request)->header;
    output_status(k->output, header, "busy");
    char type[MESSAGE_ID_SIZE];
    if (message_reply_type(request, type))
        endpoints_reply(&k->endpoints, CHANNEL_CONTROL, request, type, SPAN(""),
                        buffer_span(&content));
    output_status(k->output, header, "idle");
    if (message_is(request, "shutdown_request"))
        control_shut_down(k);
}

static void drain_control(kernel *k)
{
    for (message *request; (request = channel_receive(k->endpoints.channels[CHANNEL_CONTROL]));) {
        handle_control(k, request);
        message_free(request);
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
        [POLL_STOP] = {k->service_stop_fd, POLLIN, 0},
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

    while (!fds[POLL_STOP].revents) {
        lock_working();
        if (fds[POLL_CONTROL].revents)
            drain_control(k);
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
        eventfd_write(k->service_stop_fd, 1);
        pthread_join(k->service_thread, NULL);
    }
    fd_close(&k->launcher_fd);
}
