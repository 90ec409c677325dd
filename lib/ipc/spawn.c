#include "ipc/spawn.h"

#include "base/file.h"

#include <sys/wait.h>

bool spawn_prepare(const json_t *request, error *err)
{
    setsid();
    if (!file_write(AT_FDCWD, "/proc/self/oom_score_adj", SPAN("900"), 0, err))
        return false;
    const char *path;
    json_t *text;
    json_object_foreach (json_object_get(request, "files"), path, text) {
        span content = {json_string_value(text), json_string_length(text)};
        if (!file_make_parents(AT_FDCWD, path, 0700, err) ||
            !file_write(AT_FDCWD, path, content, 0600, err))
            return false;
    }
    const char *cwd = json_get_string(request, "cwd");
    return !cwd || chdir(cwd) == 0 || error_errno(err, errno, "enter the folder %s", cwd);
}

json_t *spawn_result(int wait_status)
{
    return WIFSIGNALED(wait_status) ? json_pack("{s:i}", "signal", WTERMSIG(wait_status))
                                    : json_pack("{s:i}", "exit_code", WEXITSTATUS(wait_status));
}
