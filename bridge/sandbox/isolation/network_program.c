#include "sandbox/isolation/network_program.h"

#include "base/file.h"
#include "base/process.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"
#include "sandbox/isolation/interface.h"
#include "sandbox/isolation/network_protocol.h"

#include <sys/socket.h>

#define TAP "eth0"

enum { ANSWER_TIMEOUT_S = 10, MAX_ANSWER_LEN = 2 * sizeof(error) };

int network_program_make_tap(error *err)
{
    AUTO_FD int tap = interface_new_tap(TAP, err);
    if (tap < 0)
        return -1;
    /* IPv6's announcements would count as a first packet. A host without IPv6 has no such file. */
    file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/" TAP "/disable_ipv6", SPAN("1"), 0, NULL);
    return interface_configure(TAP, NETWORK_MTU, NETWORK_OWN_ADDRESS, NETWORK_HOST_ADDRESS, err)
               ? TAKE_FD(tap)
               : -1;
}

pid_t network_program_start(const char *path, int tap, int *control, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        int fds[] = {-1, -1, STDERR_FILENO, [NETWORK_TAP_FD] = tap, [NETWORK_CONTROL_FD] = theirs};
        process_reset_signals();
        if (process_place_fds(fds, ARRAY_LEN(fds)))
            execve(path, (char *[]){NETWORK_PROGRAM, NULL}, (char *[]){NULL});
        _exit(127);
    }
    if (pid < 0)
        error_errno(err, errno, "start " NETWORK_PROGRAM);
    else
        *control = TAKE_FD(ours);
    return pid;
}

bool network_program_send_policy(int control, const json_t *policy, error *err)
{
    struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_S};
    setsockopt(control, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    AUTO_JSON json_t *answer = frame_send_json(control, FRAME_JSON, policy, NULL, err)
                                   ? frame_receive_json(control, MAX_ANSWER_LEN, NULL, err)
                                   : NULL;
    if (answer)
        return true;
    /* To a caller, ERR_UNAVAILABLE would say that the sandbox is gone. */
    if (err)
        err->code = ERR_INTERNAL;
    return error_wrap(err, "the sandbox has no network, because " NETWORK_PROGRAM " does not run");
}
