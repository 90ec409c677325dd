#include "isolation/linux/cgroup_layout.h"

#include "base/alloc.h"
#include "base/file.h"

#include <stdio.h>
#include <sys/stat.h>

#define LEAF "cellbridge-bridge"

static const struct {
    const char *v1;
    const char *v2; /* NULL where every v2 cgroup can do it */
} controllers[CGROUP_JOB_COUNT] = {
    [CGROUP_MEMORY] = {"memory", "memory"}, [CGROUP_CPU] = {"cpu", "cpu"},
    [CGROUP_CPU_TIME] = {"cpuacct", NULL},  [CGROUP_PIDS] = {"pids", "pids"},
    [CGROUP_FREEZER] = {"freezer", NULL},
};

static bool lists(const char *words, const char *word)
{
    size_t len = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += len) {
        if ((at == words || strchr(", ", at[-1])) && strchr(", \n", at[len]))
            return true;
    }
    return false;
}

static char *read_text(const char *path)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, 64 * MIB, &text, NULL))
        buffer_clear(&text);
    return buffer_take_string(&text);
}

/* This process's cgroup in the v1 hierarchy with that controller, or for NULL in the v2 one. */
static char *own_path(const char *controller)
{
    AUTO_FREE char *text = read_text("/proc/self/cgroup");
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && (controller ? lists(names, controller) : *names == '\0'))
            return xstrdup(line);
    }
    return NULL;
}

static char *own_dir(const char *controller)
{
    AUTO_FREE char *path = own_path(controller);
    AUTO_FREE char *mounts = read_text("/proc/self/mountinfo");
    char *rest = mounts;
    for (char *line; path && (line = strsep(&rest, "\n"));) {
        char root[256];
        char point[256];
        char type[16];
        char options[256];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %255s %255s", root, point) != 2 ||
            sscanf(tail, " - %15s %*s %255s", type, options) != 2)
            continue;
        bool matches = controller ? strcmp(type, "cgroup") == 0 && lists(options, controller)
                                  : strcmp(type, "cgroup2") == 0;
        /* In a container the mount may start part of the way down. */
        size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (matches && strncmp(path, root, hidden) == 0)
            return xasprintf("%s%s", point, path + hidden);
    }
    return NULL;
}

static char *v2_parent(void)
{
    char *dir = own_dir(NULL);
    char *last = dir ? strrchr(dir, '/') : NULL;
    if (last && strcmp(last + 1, LEAF) == 0)
        *last = '\0';
    return dir;
}

static bool may_use(const char *dir)
{
    return dir && strlen(dir) < sizeof((cgroup_parent){0}.dir) && access(dir, W_OK) == 0;
}

void cgroup_layout_find(cgroup_layout *layout)
{
    *layout = (cgroup_layout){0};
    AUTO_FREE char *v2_dir = v2_parent();
    AUTO_FREE char *control = xasprintf("%s/cgroup.subtree_control", v2_dir ? v2_dir : "");
    AUTO_FREE char *handed_down = read_text(control);
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        AUTO_FREE char *v1_dir = own_dir(controllers[job].v1);
        cgroup_parent *parent = &layout->parents[job];
        parent->is_v2 = !may_use(v1_dir) && may_use(v2_dir) &&
                        (!controllers[job].v2 || lists(handed_down, controllers[job].v2));
        if (parent->is_v2 || may_use(v1_dir))
            snprintf(parent->dir, sizeof parent->dir, "%s", parent->is_v2 ? v2_dir : v1_dir);
    }
}

static void hand_down(int dir, const char *available)
{
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        const char *name = controllers[job].v2;
        AUTO_FREE char *change = name && lists(available, name) ? xasprintf("+%s", name) : NULL;
        if (change)
            file_write(dir, "cgroup.subtree_control", span_of(change), 0, NULL);
    }
}

void cgroup_layout_claim(void)
{
    AUTO_FREE char *path = v2_parent();
    AUTO_FD int dir = may_use(path) ? file_open_dir(AT_FDCWD, path, NULL) : -1;
    AUTO_BUFFER buffer available = {0};
    if (dir < 0 || !file_read(dir, "cgroup.controllers", KIB, &available, NULL) ||
        !lists(buffer_string(&available), "memory"))
        return;
    bool moved = file_make_dirs(dir, LEAF, 0755, NULL) &&
                 file_write(dir, LEAF "/cgroup.procs", SPAN("0"), 0, NULL);
    /* The memory controller is the one that other processes in the cgroup would block. */
    if (moved && file_write(dir, "cgroup.subtree_control", SPAN("+memory"), 0, NULL)) {
        hand_down(dir, buffer_string(&available));
        return;
    }
    file_write(dir, "cgroup.procs", SPAN("0"), 0, NULL);
    unlinkat(dir, LEAF, AT_REMOVEDIR);
}
