#include "cli/shell_input.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/json.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

enum { INPUT_CHUNK_BYTES = 64 * 1024, DEFAULT_COLUMNS = 80, DEFAULT_ROWS = 24 };

struct shell_input {
    client *bridge;
    const json_t *sandbox;
    int64_t pid;
    bool is_terminal;
    struct termios cooked;
    int stop_fd;
    int resize_fd;
    bool has_thread;
    pthread_t thread;
};

json_t *shell_input_terminal(void)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{s:{s:i, s:i}}", "size", "cols", size.ws_col ? size.ws_col : DEFAULT_COLUMNS,
                     "rows", size.ws_row ? size.ws_row : DEFAULT_ROWS);
}

static bool is_stopping(void *data)
{
    const shell_input *input = data;
    return poll(&(struct pollfd){.fd = input->stop_fd, .events = POLLIN}, 1, 0) > 0;
}

/* Consumes value, which may be NULL. A failure means that the process takes no more input. */
static bool call_process(shell_input *input, const char *method, const char *field, json_t *value)
{
    AUTO_JSON json_t *body =
        json_pack("{s:{s:I}, s:o*}", "process", "pid", (json_int_t)input->pid, field, value);
    AUTO_FREE char *path = xasprintf("/process.Process/%s", method);
    client_request request = {
        "POST", path, input->sandbox, .json = body, .is_cancelled = is_stopping, .data = input,
    };
    error ignored = {0};
    return client_send(input->bridge, &request, &ignored);
}

static bool forward_input(shell_input *input)
{
    char bytes[INPUT_CHUNK_BYTES];
    ssize_t len = read(STDIN_FILENO, bytes, sizeof bytes);
    if (len <= 0) {
        if (!input->is_terminal)
            call_process(input, "CloseStdin", "input", NULL);
        return false;
    }
    AUTO_BUFFER buffer text = {0};
    base64_encode(&text, (span){bytes, len});
    return call_process(
        input, "SendInput", "input",
        json_pack("{s:s}", input->is_terminal ? "pty" : "stdin", buffer_string(&text)));
}

static void *forward(void *data)
{
    shell_input *input = data;
    enum { STOP, RESIZE, INPUT };
    struct pollfd watched[] = {
        [STOP] = {.fd = input->stop_fd, .events = POLLIN},
        [RESIZE] = {.fd = input->resize_fd, .events = POLLIN},
        [INPUT] = {.fd = STDIN_FILENO, .events = POLLIN},
    };
    while (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1)) > 0 &&
           !watched[STOP].revents) {
        struct signalfd_siginfo unused;
        if (watched[RESIZE].revents && read(input->resize_fd, &unused, sizeof unused) > 0)
            call_process(input, "Update", "pty", shell_input_terminal());
        if (watched[INPUT].revents && !forward_input(input))
            break;
    }
    return NULL;
}

static void take_terminal(shell_input *input)
{
    sigset_t resize;
    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &resize, NULL);
    input->resize_fd = signalfd(-1, &resize, SFD_CLOEXEC);

    tcgetattr(STDIN_FILENO, &input->cooked);
    struct termios raw = input->cooked;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

shell_input *shell_input_start(const client *c, const json_t *sandbox, int64_t pid,
                               bool is_terminal, error *err)
{
    shell_input *input = xalloc(sizeof *input);
    *input = (shell_input){
        .bridge = client_clone(c),
        .sandbox = sandbox,
        .pid = pid,
        .is_terminal = is_terminal,
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .resize_fd = -1,
    };
    int failure = input->stop_fd < 0 ? errno : 0;
    if (is_terminal)
        take_terminal(input);
    if (!failure)
        failure = pthread_create(&input->thread, NULL, forward, input);
    input->has_thread = failure == 0;
    if (input->has_thread)
        return input;
    error_format_errno(err, failure, "start the thread that sends input");
    shell_input_stop(input);
    return NULL;
}

void shell_input_stop(shell_input *input)
{
    if (!input)
        return;
    if (input->has_thread) {
        eventfd_write(input->stop_fd, 1);
        pthread_join(input->thread, NULL);
    }
    if (input->is_terminal)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &input->cooked);
    fd_close(&input->stop_fd);
    fd_close(&input->resize_fd);
    client_release(&input->bridge);
    free(input);
}
