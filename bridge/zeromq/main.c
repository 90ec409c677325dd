/* cellbridge-zeromq: the five sockets of a kernel, for a context in a sandbox. See
 * protocol/zeromq.h.
 *
 * It reads the bytes of a sandbox and of strangers on a TCP port. So it is given no credential but
 * the connection file's key, and it gives up all privilege before it reads any of them. */
#include "base/privilege.h"
#include "base/process.h"
#include "ipc/frame.h"
#include "isolation/linux/service_filter.h"
#include "protocol/zeromq.h"
#include "zeromq/iopub.h"
#include "zeromq/memory_limit.h"
#include "zeromq/proxy.h"

#include <grp.h>
#include <signal.h>
#include <sodium.h>

enum { NOBODY = 65534, MEMORY_CHECK_MS = 250, MAX_FAILED_CHECKS = 4 };

/* In a container, root may have no other id to take, or no right to take one. */
static bool leave_root(void)
{
    return (setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
            setresuid(NOBODY, NOBODY, NOBODY) == 0) ||
           errno == EINVAL || errno == EPERM;
}

static bool drop_privilege(error *err)
{
    AUTO_BUFFER buffer filter = {0};
    return (geteuid() != 0 || leave_root() || error_errno(err, errno, "give up root")) &&
           privilege_drop_own(err) && service_filter_compile(SERVICE_ZEROMQ, &filter, err) &&
           syscall_filter_install(buffer_span(&filter), err);
}

/* libzmq takes a moment to free what a broken connection held. */
static void check_memory(uv_timer_t *timer)
{
    int *failed_checks = timer->data;
    *failed_checks = memory_limit_enforce() ? 0 : *failed_checks + 1;
    if (*failed_checks == MAX_FAILED_CHECKS)
        uv_stop(timer->loop);
}

static bool serve(error *err)
{
    AUTO_FRAME frame file = {0};
    connection_info info;
    iopub_endpoint endpoint;
    if (!frame_receive(ZEROMQ_OWNER_FD, ZEROMQ_MAX_JSON_BYTES, &file, err) ||
        !connection_parse(file.payload, &info, err) || !iopub_endpoint_open(&endpoint, &info, err))
        return false;
    if (chdir("/") < 0)
        return error_errno(err, errno, "leave the working folder");
    proxy *p = drop_privilege(err) ? proxy_new(uv_default_loop(), &info, endpoint, err) : NULL;
    if (!p || !frame_send_json(ZEROMQ_OWNER_FD, FRAME_JSON, NULL, NULL, err))
        return false;
    int failed_checks = 0;
    uv_timer_t memory_check;
    uv_timer_init(uv_default_loop(), &memory_check);
    memory_check.data = &failed_checks;
    uv_timer_start(&memory_check, check_memory, MEMORY_CHECK_MS, MEMORY_CHECK_MS);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    proxy_close(p);
    return true;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    error err = {ERR_INTERNAL, "libsodium could not start"};
    bool served = sodium_init() >= 0 && serve(&err);
    if (!served)
        frame_send_error(ZEROMQ_OWNER_FD, &err);
    _exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
