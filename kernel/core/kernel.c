/* Starting and ending a kernel, and its public ways to publish. */
#include "base/alloc.h"
#include "base/file.h"
#include "core/content.h"
#include "core/kernel_private.h"
#include "jupyter/spool.h"

#include <inttypes.h>
#include <sys/eventfd.h>

/* A forked child has copies of our locks and sockets, but not the threads that make them work. */
static bool in_forked_child;

void kernel_note_fork(void)
{
    in_forked_child = true;
}

bool kernel_in_forked_child(void)
{
    return in_forked_child;
}

bool kernel_parse_arguments(int argc, char *const argv[], kernel_options *options, error *err)
{
    *options = (kernel_options){0};
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "-f") == 0 && i + 1 < argc)
            options->connection_file = argv[++i];
        else if (strcmp(argv[i], "--bridged") == 0)
            options->bridged = true;
    }
    return options->connection_file ||
           error_set(err, ERR_INVALID, "a kernel needs its connection file: -f FILE");
}

static bool keep_bridged_fds_from_children(error *err)
{
    for (int fd = BRIDGED_STDOUT_READ_FD; fd < BRIDGED_FD_COUNT; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_errno(err, errno, "--bridged needs descriptor %d from a supervisor", fd);
    }
    return true;
}

static bool open_output(kernel *k, const kernel_options *options, error *err)
{
    k->pipes = capture_new(k->bridged, err);
    if (!k->pipes || !endpoints_open(&k->endpoints, options, capture_log_fd(k->pipes), err))
        return false;
    publisher iopub = {k->endpoints.channels[CHANNEL_IOPUB], k->endpoints.session,
                       capture_log_fd(k->pipes)};
    k->output = output_new(&iopub, k->pipes, k->bridged ? BRIDGED_SPOOL_FD : -1, err);
    if (k->output && k->bridged)
        publisher_await_subscriber(&iopub);
    return k->output != NULL;
}

static bool start(kernel *k, const kernel_options *options, error *err)
{
    if (!subshell_open_parent(k, err) || (k->bridged && !keep_bridged_fds_from_children(err)))
        return false;
    AUTO_FREE char *working_folder = getcwd(NULL, 0);
    if (!working_folder)
        return error_errno(err, errno, "find the working folder");
    k->files = changed_files_new(working_folder);
    k->service_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (k->service_wake_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    return open_output(k, options, err) && service_start(k, err);
}

kernel *kernel_new(const kernel_options *options, const interpreter *language, void *self,
                   error *err)
{
    kernel *k = xalloc(sizeof *k);
    *k = (kernel){
        .language = *language,
        .self = self,
        .bridged = options->bridged,
        .service_wake_fd = -1,
        .launcher_fd = -1,
        .stdin_lock = PTHREAD_MUTEX_INITIALIZER,
        .interrupt_lock = PTHREAD_MUTEX_INITIALIZER,
        .shell_lock = PTHREAD_MUTEX_INITIALIZER,
        .child_ended = PTHREAD_COND_INITIALIZER,
        .control_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    cell_processes_init(&k->processes);
    buffer_add_text(&k->info_reply, "{\"status\":\"ok\","
                                    "\"protocol_version\":\"" JUPYTER_PROTOCOL_VERSION "\"");
    content_add_members(&k->info_reply, span_of(language->info));
    if (json_scan_member(span_of(language->info), "debugger").text.len == 0)
        buffer_add_text(&k->info_reply, ",\"debugger\":false");
    buffer_add_text(&k->info_reply, "}");

    in_forked_child = false;
    pthread_atfork(NULL, NULL, kernel_note_fork);
    if (start(k, options, err))
        return k;
    kernel_free(k);
    return NULL;
}

void kernel_free(kernel *k)
{
    if (!k || in_forked_child)
        return;
    service_stop(k);
    bool is_unused = subshell_close_all(k);
    if (k->output)
        output_settle(k->output);
    if (!is_unused)
        return;
    output_free(k->output);
    endpoints_close(&k->endpoints);
    capture_free(k->pipes);
    changed_files_free(k->files);
    cell_processes_release(&k->processes);
    fd_close(&k->service_wake_fd);
    buffer_release(&k->info_reply);
    free(k);
}

static void write_text(kernel *k, span parent, stream_kind stream, span text, bool ends_print)
{
    if (in_forked_child)
        file_write_all(stream_fd(stream), text, NULL);
    else
        output_write(k->output, parent, stream, text, ends_print);
}

void kernel_write(kernel *k, stream_kind stream, span text)
{
    kernel_write_for(k, SPAN(""), stream, text);
}

void kernel_write_for(kernel *k, span parent, stream_kind stream, span text)
{
    write_text(k, parent, stream, text, text.len == 1 && text.data[0] == '\n');
}

void kernel_print(kernel *k, span parent, span line)
{
    write_text(k, parent, STREAM_STDOUT, line, true);
}

void kernel_flush(kernel *k)
{
    if (!in_forked_child)
        output_flush(k->output);
}

void kernel_publish(kernel *k, const char *type, const message_parts *parts)
{
    if (!in_forked_child)
        output_publish(k->output, type, parts);
}

void kernel_publish_result(kernel *k, span bundle)
{
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"execution_count\":%" PRId64 ",\"metadata\":{},\"data\":",
                  k->parent.execution_count);
    buffer_add(&content, bundle);
    buffer_add_text(&content, "}");
    kernel_publish(k, "execute_result", &(message_parts){.content = buffer_span(&content)});
}

void kernel_get_parent(kernel *k, buffer *header)
{
    if (!in_forked_child)
        output_get_parent(k->output, header);
}
