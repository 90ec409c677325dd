#include "image/adapt/accounts.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "builder/layout.h"
#include "builder/tree.h"
#include "builder/walk.h"
#include "image/files.h"

#include <pwd.h>
#include <stdio.h>

/* By name or by id. The result lasts until the next call. */
static const struct passwd *find(const char *wanted)
{
    FILE *table = fopen("/etc/passwd", "re");
    if (!table)
        return NULL;
    const struct passwd *row;
    while ((row = fgetpwent(table))) {
        AUTO_FREE char *id = xasprintf("%u", row->pw_uid);
        if (strcmp(row->pw_name, wanted) == 0 || strcmp(id, wanted) == 0)
            break;
    }
    fclose(table);
    return row;
}

char *accounts_home_of(const char *user)
{
    AUTO_FREE char *name = xstrndup(user, strcspn(user, ":"));
    const struct passwd *row = find(*name ? name : "root");
    return xstrdup(row ? row->pw_dir : "/root");
}

static bool add_row(const char *path, const char *root, const char *user, error *err)
{
    AUTO_FREE char *before = files_read(path);
    char *rest = before;
    bool starts_with_root = span_starts_with(span_of(before), "root:");
    AUTO_BUFFER buffer after = {0};
    if (starts_with_root || !*before)
        buffer_printf(&after, "%s\n", starts_with_root ? strsep(&rest, "\n") : root);
    buffer_printf(&after, "%s\n", user);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line && !span_starts_with(span_of(line), "user:"))
            buffer_printf(&after, "%s\n", line);
    return files_replace(path, buffer_string(&after), err);
}

static walk_verdict take_over(void *old_id, const walk_entry *entry, error *err)
{
    if (entry->info->st_uid != *(uid_t *)old_id || lchown(entry->path, TREE_USER, TREE_USER) == 0)
        return WALK_CONTINUE;
    error_errno(err, errno, "give %s to `user`", entry->path);
    return WALK_FAILED;
}

bool accounts_add_user(error *err)
{
    const struct passwd *namesake = find("user");
    uid_t old_id = namesake ? namesake->pw_uid : TREE_USER;
    return add_row("/etc/passwd", "root:x:0:0:root:/root:/bin/bash",
                   "user:x:1000:1000:user:" LAYOUT_HOME ":/bin/bash", err) &&
           add_row("/etc/group", "root:x:0:", "user:x:1000:", err) &&
           (old_id == TREE_USER || access(LAYOUT_HOME, F_OK) < 0 ||
            walk_tree(LAYOUT_HOME, &(walk_options){0}, take_over, &old_id, err));
}
