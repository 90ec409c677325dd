#include "monitor/shim_calls.h"

#include "base/clock.h"
#include "base/file.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/procfs.h"
#include "monitor/gvisor.h"
#include "protocol/monitor.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static uint64_t helper_bytes(const shim *s)
{
    return procfs_process_bytes(s->supervisor_pid) + procfs_process_bytes(s->uplink.program);
}

static json_t *freeze(shim *s, const json_t *request, error *err)
{
    bool frozen = json_is_true(json_object_get(request, "frozen"));
    instance *inst = &s->instance;
    bool is_done =
        inst->gvisor >= 0 ? gvisor_freeze(inst, frozen, err) : instance_freeze(inst, frozen, err);
    return is_done ? json_object() : NULL;
}

static json_t *save(shim *s, const json_t *request, error *err)
{
    (void)request;
    if (s->instance.gvisor < 0)
        error_format(err, ERR_UNSUPPORTED, "only gVisor can save a sandbox's memory");
    else if (gvisor_save(&s->instance, err))
        return json_object();
    return NULL;
}

static json_t *measure(shim *s, const json_t *request, error *err)
{
    (void)request;
    (void)err;
    const instance *inst = &s->instance;
    bool has_cgroup = cgroup_does(inst->cgroup, CGROUP_MEMORY);
    uint64_t memory_bytes = has_cgroup ? cgroup_memory_bytes(inst->cgroup)
                                       : procfs_memory_bytes(inst->proc_dir) + helper_bytes(s);
    return json_pack("{sI sI sI}", "cpu_ns", (json_int_t)instance_cpu_ns(inst), "memory_bytes",
                     (json_int_t)memory_bytes, "cache_bytes",
                     (json_int_t)(has_cgroup ? cgroup_cache_bytes(inst->cgroup) : 0));
}

static json_t *set_network(shim *s, const json_t *request, error *err)
{
    json_t *policy = json_object_get(request, "network");
    if (!json_is_object(policy))
        error_format(err, ERR_INVALID, "the network policy is missing");
    else if (uplink_set_policy(&s->uplink, policy, err))
        return json_object();
    return NULL;
}

static json_t *report_network(shim *s, const json_t *request, error *err)
{
    (void)request;
    (void)err;
    uplink_send_report(&s->uplink, s->caller);
    return json_object();
}

static json_t *stop(shim *s, const json_t *request, error *err)
{
    (void)request;
    (void)err;
    s->is_stopping = true;
    return json_object();
}

static json_t *dispatch(shim *s, const json_t *request, error *err)
{
    static const struct {
        const char *name;
        json_t *(*answer)(shim *s, const json_t *request, error *err);
    } calls[] = {
        {SHIM_FREEZE, freeze},
        {SHIM_SAVE, save},
        {SHIM_MEASURE, measure},
        {SHIM_NETWORK, set_network},
        {SHIM_NETWORK_REPORT, report_network},
        {SHIM_STOP, stop},
    };
    const char *name = json_get_string(request, "op");
    for (size_t i = 0; name && i < ARRAY_LEN(calls); i++) {
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].answer(s, request, err);
    }
    error_format(err, ERR_UNSUPPORTED, "the shim has no such call");
    return NULL;
}

void shim_answer_server(shim *s, int connection)
{
    error err = {0};
    AUTO_JSON json_t *request =
        frame_receive_json(connection, MONITOR_MAX_REQUEST_BYTES, NULL, &err);
    s->caller = connection;
    AUTO_JSON json_t *result = request ? dispatch(s, request, &err) : NULL;
    if (!result)
        frame_send_error(connection, &err);
    else if (!s->is_stopping)
        frame_send_json(connection, FRAME_END, result, NULL, NULL);
}

void shim_end_measurer(shim *s)
{
    if (s->measurer > 0 && kill(s->measurer, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(s->measurer, NULL, 0));
    s->measurer = 0;
}

static int begin_measuring(shim *s)
{
    shim_end_measurer(s);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    s->measurer = fork();
    if (s->measurer == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        disk_measurement m = instance_measure_disk(&s->instance);
        _exit(!file_write_all(ends[1], (span){(const char *)&m, sizeof m}, NULL));
    }
    close(ends[1]);
    return ends[0];
}

static uint64_t carry_out(shim *s, shim_request request, const branch_key *key, int *fd)
{
    instance *inst = &s->instance;
    switch (request) {
    case SHIM_FORK_KERNEL:
        *fd = instance_fork_kernel(inst, NULL);
        break;
    case SHIM_FORK_BRANCH:
        *fd = instance_fork_kernel(inst, key);
        break;
    case SHIM_CPU_NS:
        return instance_cpu_ns(inst);
    case SHIM_MEASURE_DISK:
        *fd = begin_measuring(s);
        break;
    case SHIM_POLICE_MEMORY:
        instance_police_memory(inst, helper_bytes(s));
        break;
    case SHIM_KILL_PROCESSES:
        instance_kill_processes(inst);
        break;
    case SHIM_TAKE_SAVE_TURN:
        return (uint64_t)save_turns_take(inst->setup->save_turns, clock_monotonic_ms());
    case SHIM_AWAIT_READY:
    case SHIM_REQUEST_COUNT:
        break;
    }
    return 0;
}

bool shim_answer_supervisor(shim *s, int channel)
{
    char request[1 + BRANCH_KEY_MAX_LEN];
    ssize_t got = unix_socket_receive(channel, request, sizeof request, NULL);
    if (got <= 0 || (unsigned char)request[0] >= SHIM_REQUEST_COUNT)
        return false;
    branch_key key = branch_key_of((span){request + 1, (size_t)got - 1});
    AUTO_FD int fd = -1;
    uint64_t value = carry_out(s, (shim_request)request[0], &key, &fd);
    return unix_socket_send(channel, (span){(const char *)&value, sizeof value}, SPAN(""),
                            &(fd_list){{fd}, fd >= 0}) > 0;
}
