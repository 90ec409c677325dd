#include "gvisor/host/bundle.h"

#include "base/alloc.h"
#include "base/file.h"
#include "gvisor/guest_calls.h"
#include "protocol/monitor.h"
#include "protocol/supervisor.h"

#include <sys/mount.h>
#include <sys/stat.h>

#define HINT "dev.gvisor.spec.mount.mounts."

static bool write_json(const char *path, const json_t *value, error *err)
{
    AUTO_BUFFER buffer text = {0};
    json_write(&text, value);
    return file_write(AT_FDCWD, path, buffer_span(&text), 0644, err);
}

/* gVisor reports as much memory as runsc finds in this file. It can mount a /proc of its own only
 * while there is one with nothing covered. */
static bool state_memory(int64_t memory_mb, error *err)
{
    AUTO_FREE char *text = xasprintf("MemTotal: %lld kB\n", (long long)memory_mb * (long long)KIB);
    return file_write(AT_FDCWD, "/meminfo", span_of(text), 0444, err) &&
           file_make_dirs(AT_FDCWD, "/uncovered", 0755, err) &&
           ((mount("/proc", "/uncovered", NULL, MS_BIND, NULL) == 0 &&
             mount("/meminfo", "/proc/meminfo", NULL, MS_BIND, NULL) == 0) ||
            error_errno(err, errno, "cover /proc/meminfo"));
}

static json_t *bound(const char *path, const char *access)
{
    return json_pack("{ss ss so s[ss]}", "type", "bind", "destination", path, "source",
                     json_sprintf(GVISOR_GUEST "%s", path), "options", "rbind", access);
}

static json_t *capabilities(void)
{
    json_t *names =
        json_pack("[sssssssssssss]", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
                  "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_SYS_CHROOT",
                  "CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE", "CAP_NET_ADMIN");
    return json_pack("{sO sO so}", "bounding", names, "effective", names, "permitted", names);
}

/* Saved memory names these mounts, and loads only with the same ones. Others may change what is in
 * the sandbox's own mounts, so gVisor caches nothing of those. It reaches them only through its
 * file server: Linux lets any other mount namespace than that one's rename a hidden folder. */
static json_t *describe(void)
{
    json_t *process = json_pack("{s{si si} ss s[s] so}", "user", "uid", 0, "gid", 0, "cwd", "/",
                                "args", GUEST_PROGRAM, "capabilities", capabilities());
    json_t *mounts = json_pack("[oooo]", bound(GUEST_TEMPLATE, "ro"), bound(GUEST_SANDBOX, "rw"),
                               bound(GUEST_FOLDER, "rw"), bound(GUEST_MOUNTS, "rw"));
    json_t *hints = json_pack("{ss ss ss ss}", HINT "source", GVISOR_GUEST GUEST_MOUNTS,
                              HINT "type", "bind", HINT "share", "shared", HINT "directfs", "off");
    return json_pack("{ss ss s{ss sb} so so so s{s[{ss ss}]}}", "ociVersion", "1.0.0", "hostname",
                     "sandbox", "root", "path", GVISOR_GUEST, "readonly", true, "process", process,
                     "mounts", mounts, "annotations", hints, "linux", "namespaces", "type",
                     "network", "path", "/proc/1/ns/net");
}

bool bundle_prepare(const json_t *start, error *err)
{
    static const char *const folders[] = {
        BUNDLE_DIR,
        "/tmp",
        GVISOR_GUEST GUEST_SANDBOX,
        GVISOR_GUEST GUEST_FOLDER "/" GVISOR_FOLDER,
        GVISOR_GUEST GUEST_MOUNTS,
        GVISOR_GUEST GUEST_PROGRAMS,
        GVISOR_GUEST GUEST_CGROUPS,
        GVISOR_GUEST GUEST_SCRATCH,
    };
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        if (!file_make_dirs(AT_FDCWD, folders[i], 0755, err))
            return false;
    }
    if (mount("tmpfs", GVISOR_GUEST GUEST_FOLDER "/" GVISOR_FOLDER, "tmpfs", MS_RDONLY, NULL) < 0)
        return error_errno(err, errno, "hide the sandbox's memory from it");
    /* A saved supervisor has its log open, and a copy of the sandbox comes without one. */
    mknod(GVISOR_GUEST GUEST_FOLDER "/" SUPERVISOR_LOG, S_IFREG | 0600, 0);
    AUTO_JSON json_t *config = describe();
    return state_memory(json_get_integer(json_object_get(start, "limits"), "memory_mb", 0), err) &&
           write_json(BUNDLE_DIR "/config.json", config, err);
}

bool bundle_add_boot_files(const json_t *start, error *err)
{
    AUTO_FREE char *program = xasprintf("/proc/self/fd/%d", GVISOR_SUPERVISOR_FD);
    AUTO_FD int from = open(program, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to = open(GVISOR_GUEST GUEST_SUPERVISOR, O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
    return (file_copy_content(from, to) || error_errno(err, errno, "copy the supervisor")) &&
           write_json(GVISOR_GUEST GUEST_MANIFEST, json_object_get(start, "manifest"), err);
}
