#include "monitor/archiver.h"

#include "base/paths.h"
#include "base/privilege.h"
#include "ipc/spawn.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/userns.h"
#include "protocol/archive.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const uint64_t over_files = PRIVILEGE(CAP_CHOWN) | PRIVILEGE(CAP_DAC_OVERRIDE) |
                                   PRIVILEGE(CAP_FOWNER) | PRIVILEGE(CAP_FSETID) |
                                   PRIVILEGE(CAP_SETFCAP) | PRIVILEGE(CAP_SYS_CHROOT);

int archiver_open_empty(void)
{
    AUTO_FD int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC);
    return fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
               ? -1
               : fsmount(tmpfs, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

/* It sees ids as a sandbox does. */
static bool take_ids(const monitor_config *config, uint32_t slot, error *err)
{
    id_range ids = config->is_root ? (id_range){0, identity_slot_base(slot), IDENTITY_HELPER_ID}
                                   : (id_range){SPAWN_USER_ID, 0, 1};
    AUTO_FD int userns = userns_new(ids, err);
    return userns >= 0 &&
           (config->is_root ? userns_enter(userns, err)
                            : setns(userns, CLONE_NEWUSER) == 0 ||
                                  error_errno(err, errno, "enter a user namespace")) &&
           privilege_drop(ids.inside, ids.inside, over_files, err);
}

/* Returns only on failure. */
static void run(const monitor_config *config, uint32_t slot, archiver_fds given, int call,
                error *err)
{
    AUTO_FREE char *path = paths_lib(ARCHIVE_PROGRAM);
    AUTO_FD int program = open(path, O_PATH | O_CLOEXEC);
    AUTO_FD int root = program < 0 ? -1 : archiver_open_empty();
    int fds[] = {-1, -1, -1, call, root, given.tree, given.stream, given.second};
    if (root >= 0 && !take_ids(config, slot, err))
        return;
    if (root >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0)
        process_exec(program, ARCHIVE_PROGRAM, fds, ARCHIVE_FD_COUNT, (char *[]){NULL});
    error_format_errno(err, errno, "run %s", path);
}

/* Consumes the request. */
static bool start(archiver *a, const monitor_config *config, uint32_t slot, archiver_fds fds,
                  json_t *request, error *err)
{
    AUTO_JSON json_t *owned = request;
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err) ||
        !frame_send_json(ours, FRAME_JSON, request, NULL, err))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        run(config, slot, fds, theirs, err);
        frame_send_error(theirs, err);
        _exit(1);
    }
    if (pid < 0)
        return error_errno(err, errno, "start a process");
    *a = (archiver){pid, TAKE_FD(ours)};
    return true;
}

bool archiver_pack(archiver *a, const monitor_config *config, uint32_t slot, archiver_fds fds,
                   bool files_only, error *err)
{
    return start(a, config, slot, fds,
                 json_pack("{ss sb}", "op", ARCHIVE_PACK, "files_only", files_only), err);
}

bool archiver_unpack(archiver *a, const monitor_config *config, uint32_t slot, archiver_fds fds,
                     int64_t max_bytes, error *err)
{
    return start(a, config, slot, fds,
                 json_pack("{ss sI sb}", "op", ARCHIVE_UNPACK, "max_bytes", (json_int_t)max_bytes,
                           "has_one_id", !config->is_root),
                 err);
}

/* Its answer is not parsed: all that is taken from it is an error's text. */
bool archiver_finish(archiver *a, error *err)
{
    AUTO_FRAME frame answer = {0};
    bool has_answered = frame_receive(a->call, 2 * sizeof(error), &answer, NULL);
    fd_close(&a->call);
    kill(a->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(a->pid, NULL, 0));
    if (!has_answered)
        return error_set(err, ERR_INTERNAL, ARCHIVE_PROGRAM " ended without an answer");
    return answer.kind == FRAME_END || frame_error(&answer, err);
}
