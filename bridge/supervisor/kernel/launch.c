#include "supervisor/kernel/launch.h"

#include "base/alloc.h"
#include "base/id.h"
#include "protocol/init.h"

#include <fcntl.h>
#include <netinet/in.h>

#define CONNECTION_FILE_MARK "{connection_file}"

/* Below the ephemeral range, where a connection, ours included, could take a port first. */
enum { FIRST_PORT = 20000, PORT_COUNT = 12000, PORT_ATTEMPTS = 100 };

static bool port_is_free(int port)
{
    AUTO_FD int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return probe >= 0 && bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
}

/* In rotation, as a kernel that is still starting has not bound its own yet. */
static bool pick_port(int *port, error *err)
{
    static int next;
    for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
        *port = FIRST_PORT + next;
        next = (next + 1) % PORT_COUNT;
        if (port_is_free(*port))
            return true;
    }
    return error_set(err, ERR_BUSY, "the sandbox has no free port for a kernel");
}

bool launch_pick_connection(const template_kernel *spec, connection_info *info, error *err)
{
    if (spec->native) {
        char name[sizeof "@cellbridge-" + 24] = "@cellbridge-";
        id_random_hex(name + strlen(name), sizeof name - strlen(name));
        connection_init(info, TRANSPORT_IPC, name);
        return true;
    }
    connection_init(info, TRANSPORT_TCP, "127.0.0.1");
    for (int i = 0; i < CHANNEL_COUNT; i++) {
        if (!pick_port(&info->ports[i], err))
            return false;
    }
    return true;
}

bool launch_add_bridged_fds(const connection_info *info, const pipes *p, const spool *s,
                            fd_list *fds, error *err)
{
    const int shared[] = {pipes_read_fd(p, false), pipes_read_fd(p, true), spool_fd(s)};
    for (size_t i = 0; i < ARRAY_LEN(shared); i++) {
        int copy = fcntl(shared[i], F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            return error_errno(err, errno, "copy a kernel's descriptor");
        fds->fds[fds->count++] = copy;
    }
    for (channel_kind kind = 0; kind < (channel_kind)CHANNEL_COUNT; kind++) {
        int listener = connection_listen(info, kind, err);
        if (listener < 0)
            return false;
        fds->fds[fds->count++] = listener;
    }
    return true;
}

static json_t *command_line(const template_kernel *spec, const char *connection_file)
{
    json_t *argv = json_array();
    for (size_t i = 0; i < json_array_size(spec->argv); i++) {
        const char *word = json_string_value(json_array_get(spec->argv, i));
        const char *mark = strstr(word, CONNECTION_FILE_MARK);
        json_array_append_new(argv, mark ? json_sprintf("%.*s%s%s", (int)(mark - word), word,
                                                        connection_file,
                                                        mark + strlen(CONNECTION_FILE_MARK))
                                         : json_string(word));
    }
    if (spec->native)
        json_array_append_new(argv, json_string("--bridged"));
    return argv;
}

json_t *launch_request(const guest *g, const template_kernel *spec, const connection_info *info,
                       const char *name, const char *cwd)
{
    /* In memory, so that the key reaches neither the disk nor a fork. */
    AUTO_FREE char *path =
        xasprintf(INIT_SHM_FOLDER "/" INIT_OWN_FILE_PREFIX "kernel-%s.json", name);
    AUTO_BUFFER buffer text = {0};
    connection_format(info, &text);
    const sandbox_limits *limits = guest_limits(g);
    json_t *env = guest_environment(g, spec->env);
    /* A kernel cannot see its cgroup, and sizes its largest results by this. */
    json_object_set_new(env, "CELLBRIDGE_MEMORY_MB", json_sprintf("%u", limits->memory_mb));
    return json_pack("{ss so so ss si s{ss%}}", "op", "spawn", "argv", command_line(spec, path),
                     "env", env, "cwd", cwd, "cpu_count", (int)limits->cpu_count, "files", path,
                     text.data, text.len);
}
