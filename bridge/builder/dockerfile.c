#include "builder/dockerfile.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/string_list.h"
#include "builder/host_program.h"
#include "builder/report.h"
#include "builder/tree.h"
#include "isolation/identity.h"

/* What a FROM line means to Docker. It sorts first, so the operator's own files override it. */
static const char DOCKER_HABITS[] = "unqualified-search-registries = [\"docker.io\"]\n"
                                    "[[registry]]\nlocation = \"localhost\"\ninsecure = true\n"
                                    "[[registry]]\nlocation = \"127.0.0.1\"\ninsecure = true\n";

static bool write_registry_settings(const char *dir, error *err)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    AUTO_FREE char *own =
        xasprintf("%s/.config/containers/registries.conf.d", getenv("HOME") ?: "");
    const char *folders[] = {"/etc/containers/registries.conf.d", own};
    for (size_t i = 0; fd >= 0 && i < ARRAY_LEN(folders); i++)
        if (access(folders[i], R_OK) == 0 &&
            !tree_copy(folders[i], fd, "/", &(tree_copy_options){.follow_links = true}, err))
            return false;
    return fd >= 0 && tree_write(fd, "/00-cellbridge.conf", span_of(DOCKER_HABITS), err);
}

static void add_argument(json_t *command, char *argument)
{
    json_array_append_new(command, json_string_nocheck(argument));
    free(argument);
}

char *dockerfile_build(const char *path, const char *context, const char *template_name,
                       const shelf *s, bool fresh, error *err)
{
    report_line("%s: %s", template_name, path);
    AUTO_FREE char *dir = shelf_new_draft(s, err);
    if (!dir || !write_registry_settings(dir, err))
        return NULL;
    AUTO_JSON json_t *command =
        json_pack("[sssss]", "buildah", "bud", "--layers", "--format=docker", "--network=host");
    add_argument(command, xasprintf("--registries-conf-dir=%s", dir));
    add_argument(command, xasprintf("--iidfile=%s/id", dir));
    add_argument(command, xasprintf("--tag=localhost/cellbridge-template:%s", template_name));
    add_argument(command, xasprintf("--file=%s", path));
    if (fresh)
        add_argument(command, xstrdup("--no-cache"));
    /* Without these, a RUN line would be the host's root. */
    for (const char *kind = "ug"; identity_has_slots() && *kind; kind++)
        add_argument(command, xasprintf("--userns-%cid-map=0:%u:%d", *kind, identity_slot_base(0),
                                        IDENTITY_SLOT_SIZE));
    add_argument(command, xstrdup(context));
    AUTO_STRING_LIST char **argv = string_list_from_array(command);
    AUTO_FREE char *id_path = xasprintf("%s/id", dir);
    AUTO_BUFFER buffer id = {0};
    if (!host_program_output((const char *const *)argv, NULL, NULL, err) ||
        !file_read(AT_FDCWD, id_path, KIB, &id, err))
        return NULL;
    const char *digest = buffer_string(&id);
    return xasprintf("containers-storage:@%s",
                     strchr(digest, ':') ? strchr(digest, ':') + 1 : digest);
}
