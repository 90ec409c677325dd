#include "builder/dockerfile.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/string_list.h"
#include "builder/host_program.h"
#include "builder/report.h"
#include "isolation/identity.h"

/* What a FROM line means to Docker. The operator's registries.conf.d overrides it. */
static const char DOCKER_HABITS[] = "unqualified-search-registries = [\"docker.io\"]\n"
                                    "[[registry]]\nlocation = \"localhost\"\ninsecure = true\n"
                                    "[[registry]]\nlocation = \"127.0.0.1\"\ninsecure = true\n";

/* Debian's file has only comments. */
static bool has_settings(const char *path)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, MIB, &text, NULL))
        return false;
    AUTO_FREE char *lines = buffer_take_string(&text);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        if (!strchr("#", line[strspn(line, " \t\r")]))
            return true;
    return false;
}

static bool has_own_registry_settings(void)
{
    AUTO_FREE char *own = xasprintf("%s/.config/containers/registries.conf", getenv("HOME") ?: "");
    return getenv("CONTAINERS_REGISTRIES_CONF") || has_settings(own) ||
           has_settings("/etc/containers/registries.conf");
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
    AUTO_FREE char *habits = dir ? xasprintf("%s/registries.conf", dir) : NULL;
    if (!dir || !file_write(AT_FDCWD, habits, span_of(DOCKER_HABITS), 0644, err))
        return NULL;
    AUTO_JSON json_t *command =
        json_pack("[sssss]", "buildah", "bud", "--layers", "--format=docker", "--network=host");
    if (!has_own_registry_settings())
        add_argument(command, xasprintf("--registries-conf=%s", habits));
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
