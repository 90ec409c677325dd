#include "init/commands/process_service.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "init/commands/audience.h"
#include "init/commands/job.h"
#include "init/files/file_path.h"
#include "ipc/envelope.h"
#include "protocol/init.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

static bool parse_size(const json_t *pty, struct winsize *size, error *err)
{
    const json_t *given = json_object_get(pty, "size");
    int64_t cols = 80, rows = 24;
    if (!json_field_integer(given, "cols", 0, USHRT_MAX, &cols, err) ||
        !json_field_integer(given, "rows", 0, USHRT_MAX, &rows, err))
        return false;
    *size = (struct winsize){.ws_row = (unsigned short)rows, .ws_col = (unsigned short)cols};
    return true;
}

static char *working_folder(const account *user, const char *cwd, error *err)
{
    AUTO_FREE char *path = file_path_resolve(user, span_of(cwd), err);
    struct stat status;
    if (!path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return TAKE(path);
    error_set(err, ERR_INVALID, "cwd '%s' does not exist, or is not a folder", path);
    return NULL;
}

/* From E2B's ProcessConfig to what child_start takes. */
static json_t *parse_launch(const account *user, json_t *config, error *err)
{
    const char *cmd = "", *cwd = "";
    json_t *args = NULL, *envs = NULL;
    if (!init_call_check_fields(config, "cmd args envs cwd", err) ||
        !json_field_string(config, "cmd", &cmd, err) ||
        !json_field_string(config, "cwd", &cwd, err) ||
        !json_field_string_list(config, "args", &args, err) ||
        !json_field_env(config, "envs", &envs, err))
        return NULL;
    if (!*cmd) {
        error_set(err, ERR_INVALID, "process.cmd must name a program");
        return NULL;
    }
    AUTO_FREE char *folder = working_folder(user, cwd, err);
    if (!folder)
        return NULL;
    json_t *argv = json_pack("[s]", cmd);
    json_array_extend(argv, args);
    return json_pack("{s:o,s:o,s:o}", "argv", argv, "env", account_environment(user, envs), "cwd",
                     json_string_nocheck(folder));
}

static audience_ticket take_ticket(init_call *call)
{
    int64_t position = json_get_integer(call->opening, "resumes_at", -1);
    return (audience_ticket){TAKE_FD(call->socket), call->deadline_ms,
                             json_is_true(json_object_get(call->opening, "resumable")),
                             .resumes = position >= 0, position};
}

bool process_service_start(init_call *call, error *err)
{
    const json_t *pty = json_object_get(call->request, "pty");
    struct winsize size;
    job_spec spec = {.user = &call->user,
                     .config = json_object_get(call->request, "process"),
                     .terminal = json_is_object(pty) ? &size : NULL,
                     .takes_input = true,
                     .deadline_ms = call->deadline_ms};
    if (!parse_size(pty, &size, err) || !json_field_string(call->request, "tag", &spec.tag, err) ||
        !json_field_bool(call->request, "stdin", &spec.takes_input, err))
        return false;
    AUTO_JSON json_t *launch = parse_launch(&call->user, spec.config, err);
    if (!launch)
        return false;
    spec.launch = launch;
    AUTO_JOB job *j = job_start(call->state->jobs, &spec, err);
    if (!j) {
        /* A program that is missing, or too long to run, is the request's fault. */
        if (err->code == ERR_NOT_FOUND || err->code == ERR_TOO_LARGE)
            err->code = ERR_INVALID;
        return false;
    }
    job_follow(j, take_ticket(call));
    return true;
}

static job *select_job(init_call *call, const json_t *message, bool may_have_ended, error *err)
{
    const json_t *process = json_object_get(message, "process");
    job_selector selector = {.may_have_ended = may_have_ended};
    int64_t pid = 0;
    if (!json_field_integer(process, "pid", 0, INT_MAX, &pid, err) ||
        !json_field_string(process, "tag", &selector.tag, err))
        return NULL;
    selector.pid = (pid_t)pid;
    if (selector.pid != 0 || selector.tag)
        return job_find(call->state->jobs, &selector, err);
    error_set(err, ERR_INVALID, "process must have a pid or a tag");
    return NULL;
}

bool process_service_connect(init_call *call, error *err)
{
    AUTO_JOB job *j = select_job(call, call->request, true, err);
    if (j)
        job_follow(j, take_ticket(call));
    return j != NULL;
}

bool process_service_list(init_call *call, error *err)
{
    (void)err;
    call->result = json_pack("{s:o}", "processes", job_table_describe(call->state->jobs));
    return true;
}

static bool write_input(init_call *call, job *j, const json_t *message, error *err)
{
    const json_t *input = json_object_get(message, "input");
    bool to_terminal = json_object_get(input, "pty") != NULL;
    const json_t *text = json_object_get(input, to_terminal ? "pty" : "stdin");
    AUTO_BUFFER buffer bytes = {0};
    if (!json_is_string(text) || !base64_decode(&bytes, span_of(json_string_value(text))))
        return error_set(err, ERR_INVALID, "input must have stdin or pty, in padded base64");
    return job_write(j, buffer_span(&bytes), to_terminal, call->socket, err);
}

bool process_service_send_input(init_call *call, error *err)
{
    AUTO_JOB job *j = select_job(call, call->request, false, err);
    return j && write_input(call, j, call->request, err);
}

static bool apply_input_event(init_call *call, span text, job **j, error *err)
{
    AUTO_JSON json_t *event = json_parse_object(text, err);
    const json_t *start = json_object_get(event, "start"), *data = json_object_get(event, "data");
    if (start) {
        job_release(j);
        *j = select_job(call, start, false, err);
        return *j != NULL;
    }
    if (data && !*j)
        return error_set(err, ERR_INVALID, "the stream must begin with a start event");
    return data ? write_input(call, *j, data, err) : event != NULL;
}

bool process_service_stream_input(init_call *call, error *err)
{
    AUTO_JOB job *j = NULL;
    AUTO_FRAME frame piece = {0};
    AUTO_BUFFER buffer pending = {0};
    do {
        if (!init_call_read_body(call, &piece, err))
            return false;
        buffer_add(&pending, piece.payload);
        span message;
        envelope_outcome outcome;
        while ((outcome = envelope_open(buffer_span(&pending), INIT_MAX_MESSAGE_LEN, &message,
                                        err)) == ENVELOPE_WHOLE) {
            if (!apply_input_event(call, message, &j, err))
                return false;
            buffer_consume(&pending, ENVELOPE_HEADER_LEN + message.len);
        }
        if (outcome == ENVELOPE_REFUSED)
            return false;
    } while (piece.payload.len > 0);
    if (pending.len > 0)
        return error_set(err, ERR_INVALID, "the stream ends in the middle of a message");
    return frame_send_json(call->socket, FRAME_JSON, NULL, NULL, err);
}

bool process_service_close_stdin(init_call *call, error *err)
{
    AUTO_JOB job *j = select_job(call, call->request, false, err);
    return j && job_close_input(j, err);
}

bool process_service_update(init_call *call, error *err)
{
    const json_t *pty = json_object_get(call->request, "pty");
    struct winsize size;
    AUTO_JOB job *j = select_job(call, call->request, false, err);
    return j && (!pty || (parse_size(pty, &size, err) && job_resize(j, &size, err)));
}

/* A protobuf enum comes by name or by number. E2B's has only SIGTERM and SIGKILL. */
static int parse_signal(const json_t *value)
{
    int64_t given = 0;
    bool is_number = json_whole_number(value, &given);
    for (int number = 1; number < SIGRTMIN && sigabbrev_np(number); number++) {
        AUTO_FREE char *name = xasprintf("SIGNAL_SIG%s", sigabbrev_np(number));
        if (is_number ? given == number : strcmp(json_string_value(value) ?: "", name) == 0)
            return number;
    }
    return 0;
}

bool process_service_send_signal(init_call *call, error *err)
{
    int number = parse_signal(json_object_get(call->request, "signal"));
    if (number == 0)
        return error_set(err, ERR_INVALID, "signal must be a name such as SIGNAL_SIGTERM");
    AUTO_JOB job *j = select_job(call, call->request, false, err);
    return j && job_signal(j, number, err);
}
