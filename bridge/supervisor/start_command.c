#include "supervisor/start_command.h"

#include "base/log.h"
#include "ipc/frame.h"
#include "protocol/sandbox_variables.h"

#include <poll.h>

/* E2B's SDKs give up on a request after 60 s. */
enum { READY_TIMEOUT_MS = 50 * 1000 };

static bool await_frame(int connection, error *err)
{
    if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, READY_TIMEOUT_MS) <= 0)
        return error_set(err, ERR_TIMEOUT, "the ready command did not succeed in time");
    AUTO_JSON json_t *answer = frame_receive_json(connection, 4 * KIB, NULL, err);
    return answer != NULL;
}

static bool spawn(const json_t *env, const char *start, const char *ready, error *err)
{
    json_t *argv =
        *ready ? json_pack("[sssss]", "/bin/bash", SANDBOX_STEP_SCRIPT, "start", start, ready)
               : json_pack("[ssss]", "/bin/bash", "-l", "-c", start);
    AUTO_JSON json_t *request = json_pack("{ss so ss* ss*}", "op", "spawn", "argv", argv, "user",
                                          json_get_string(env, SANDBOX_VARIABLE_USER), "cwd",
                                          json_get_string(env, SANDBOX_VARIABLE_WORKDIR));
    AUTO_FD int connection = guest_connect_init(err);
    /* The first frame has its pid, and the second says that it has ended. */
    bool goes_on = connection >= 0 && frame_send_json(connection, FRAME_JSON, request, NULL, err);
    for (int frames = *ready ? 2 : 0; goes_on && frames > 0; frames--)
        goes_on = await_frame(connection, err);
    return goes_on;
}

void start_command_run(const guest *g)
{
    AUTO_JSON json_t *env = guest_environment(g, NULL);
    const char *start = json_get_string(env, SANDBOX_VARIABLE_START)
                            ?: template_start_command(guest_template(g)) ?: "";
    const char *ready = json_get_string(env, SANDBOX_VARIABLE_READY) ?: "";
    error err;
    if ((*start || *ready) && !spawn(env, start, ready, &err))
        log_warning("start_command_not_ready", "cause", err.message);
    uv_update_time(guest_loop(g));
}
