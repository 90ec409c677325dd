/* `cellbridge connection-file`: lets ZeroMQ clients attach to a live context. */
#include "base/alloc.h"
#include "base/file.h"
#include "cli/jupyter/proxy.h"
#include "cli/jupyter/sockets.h"

#include <glob.h>
#include <poll.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 64 * 1024, NAME_HASH_BYTES = 16 };

/* Short, since a socket's whole path has room for about a hundred bytes. */
static char *runtime_dir(void)
{
    const char *parent = getenv("XDG_RUNTIME_DIR");
    return parent && parent[0] == '/' && access(parent, W_OK) == 0
               ? xasprintf("%s/cellbridge", parent)
               : xasprintf("/tmp/cellbridge-%u", geteuid());
}

static int lock_private_dir(const char *dir, error *err)
{
    AUTO_FD int fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_errno(err, errno, "open %s", dir);
        return -1;
    }
    if (status.st_uid != geteuid() || (status.st_mode & 0077)) {
        error_set(err, ERR_DENIED, "%s must belong to you, with mode 700", dir);
        return -1;
    }
    flock(fd, LOCK_EX);
    return TAKE_FD(fd);
}

static void remove_if_dead(const char *path)
{
    AUTO_BUFFER buffer text = {0};
    connection_info info;
    error ignored;
    if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &ignored) &&
        connection_parse(buffer_span(&text), &info, &ignored) && !sockets_are_served(&info)) {
        sockets_unlink(&info);
        unlink(path);
    }
}

static void remove_dead_files(const char *dir)
{
    AUTO_FREE char *pattern = xasprintf("%s/kernel-*.json", dir);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        remove_if_dead(found.gl_pathv[i]);
    globfree(&found);
}

/* The same request gives the same name, so that asking again disturbs no client. */
static char *stem_for(const char *dir, const proxy_target *target, bool is_tcp)
{
    AUTO_FREE char *request =
        xasprintf("%s %s", json_get_string(target->sandbox, "sandboxID"), target->context);
    uint8_t hash[NAME_HASH_BYTES];
    char hex[NAME_HASH_BYTES + 1];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)request, strlen(request), NULL, 0);
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash / 2);
    return xasprintf("%s/kernel-%s-%s", dir, hex, is_tcp ? "tcp" : "ipc");
}

/* The proxy may have given up the right to remove the files, so a process stays behind for that.
 * It takes no byte from the proxy, which lasts only while this connection is held. */
static bool clean_up_after(int proxy, const char *dir, error *err)
{
    enum { PROXY_FD = 3 };
    pid_t child = fork();
    if (child != 0)
        return child > 0 || error_errno(err, errno, "start a process to keep the connection file");
    setsid();
    process_reset_signals();
    if (chdir("/") == 0 && process_place_fds((int[]){-1, -1, -1, proxy}, PROXY_FD + 1)) {
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){PROXY_FD, .events = POLLRDHUP}, 1, -1));
        if (lock_private_dir(dir, NULL) >= 0)
            remove_dead_files(dir);
    }
    _exit(0);
}

static bool serve_at(const proxy_target *target, bool is_tcp, const char *dir, const char *stem,
                     const char *path, error *err)
{
    connection_info info;
    connection_init(&info, is_tcp ? TRANSPORT_TCP : TRANSPORT_IPC, is_tcp ? "127.0.0.1" : stem);
    if (is_tcp)
        memset(info.ports, 0, sizeof info.ports);
    AUTO_FD_LIST fd_list listeners = {0};
    AUTO_FD int proxy = sockets_listen(&info, &listeners, err)
                            ? proxy_launch(target, &info, &listeners, NULL, err)
                            : -1;
    if (proxy < 0) {
        sockets_unlink(&info);
        return false;
    }
    AUTO_BUFFER buffer file = {0};
    connection_format(&info, &file);
    return file_write(AT_FDCWD, path, buffer_span(&file), 0600, err) &&
           clean_up_after(proxy, dir, err);
}

static int run_connection_file(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *sandbox = c ? client_connect(c, cli_operand(args, 0), err) : NULL;
    AUTO_FREE char *dir = runtime_dir();
    if (!sandbox)
        return CLI_FAILED;
    mkdir(dir, 0700);
    AUTO_FD int lock = lock_private_dir(dir, err);
    if (lock < 0)
        return CLI_FAILED;
    remove_dead_files(dir);

    proxy_target target = {c, sandbox, .context = cli_operand(args, 1) ?: "python"};
    AUTO_FREE char *stem = stem_for(dir, &target, cli_flag(args, "tcp"));
    AUTO_FREE char *path = xasprintf("%s.json", stem);
    if (access(path, F_OK) != 0 && !serve_at(&target, cli_flag(args, "tcp"), dir, stem, path, err))
        return CLI_FAILED;
    puts(path);
    return CLI_OK;
}

static const cli_option options[] = {
    {"tcp", .help = "use loopback TCP in place of Unix sockets"},
    {0},
};

static const cli_example examples[] = {
    {"Open a console on the variables that an agent works with",
     "jupyter console --existing \"$(cellbridge connection-file SANDBOX)\""},
    {0},
};

CLI_COMMAND(connection_file_command, .name = "connection-file", .operands = "SANDBOX [CONTEXT]",
            .summary = "Print the path of a Jupyter connection file for a context",
            .description =
                "CONTEXT is a context's id, or a language for its default context; without it, "
                "Python's. Only you can read the file. It works until the context is deleted or "
                "the sandbox hibernates, and over restarts of the kernel and of the bridge.",
            .group = CLI_GROUP_CONNECT, .options = options, .examples = examples,
            .calls_bridge = true, .run = run_connection_file);
