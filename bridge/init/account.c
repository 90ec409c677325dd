#include "init/account.h"

#include "base/alloc.h"
#include "base/privilege.h"
#include "ipc/spawn.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

enum { RECORD_SIZE = 4096 };

static const account built_in[] = {
    {SPAWN_USER_ID, SPAWN_USER_ID, "user", "/home/user"},
    {0, 0, "root", "/root"},
};

static void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

/* By name, or by uid if name is NULL. getpwnam would need NSS, which a static program lacks. */
static bool look_up(const char *name, uid_t uid, account *out)
{
    for (size_t i = 0; i < ARRAY_LEN(built_in); i++) {
        *out = built_in[i];
        if (name ? strcmp(out->name, name) == 0 : out->uid == uid)
            return true;
    }
    AUTO(stream_close) FILE *stream = fopen("/etc/passwd", "re");
    char record[RECORD_SIZE];
    struct passwd storage, *row;
    while (stream && fgetpwent_r(stream, &storage, record, sizeof record, &row) == 0) {
        if (name ? strcmp(row->pw_name, name) != 0 : row->pw_uid != uid)
            continue;
        *out = (account){.uid = row->pw_uid, .gid = row->pw_gid};
        snprintf(out->name, sizeof out->name, "%s", row->pw_name);
        snprintf(out->home, sizeof out->home, "%s", row->pw_dir ? row->pw_dir : "/");
        return true;
    }
    return false;
}

bool account_find(const char *name, account *out, error *err)
{
    if (!look_up(name && *name ? name : NULL, SPAWN_USER_ID, out))
        return error_set(err, ERR_UNAUTHENTICATED, "the sandbox has no user '%s'", name);
    if (geteuid() != 0 && out->uid != geteuid())
        return error_set(err, ERR_DENIED,
                         "cannot act as '%s': a bridge that is not run as root has no user ids to "
                         "give, so its sandboxes have only 'user'",
                         out->name);
    return true;
}

char *account_user_name(uid_t uid, char name[ACCOUNT_NAME_SIZE])
{
    account found;
    if (look_up(NULL, uid, &found))
        return memcpy(name, found.name, ACCOUNT_NAME_SIZE);
    snprintf(name, ACCOUNT_NAME_SIZE, "%u", uid);
    return name;
}

char *account_group_name(gid_t gid, char name[ACCOUNT_NAME_SIZE])
{
    for (size_t i = 0; i < ARRAY_LEN(built_in); i++) {
        if (built_in[i].gid == gid)
            return memcpy(name, built_in[i].name, ACCOUNT_NAME_SIZE);
    }
    snprintf(name, ACCOUNT_NAME_SIZE, "%u", gid);
    AUTO(stream_close) FILE *stream = fopen("/etc/group", "re");
    char record[RECORD_SIZE];
    struct group storage, *row;
    while (stream && fgetgrent_r(stream, &storage, record, sizeof record, &row) == 0) {
        if (row->gr_gid == gid)
            snprintf(name, ACCOUNT_NAME_SIZE, "%s", row->gr_name);
    }
    return name;
}

json_t *account_own_environment(void)
{
    json_t *env = json_object();
    for (char **variable = environ; *variable; variable++) {
        size_t name_len = strcspn(*variable, "=");
        AUTO_FREE char *name = xstrndup(*variable, name_len);
        json_object_set_new(env, name,
                            json_from_text(span_after(span_of(*variable), name_len + 1)));
    }
    return env;
}

json_t *account_environment(const account *who, json_t *extra)
{
    json_t *env = account_own_environment();
    AUTO_JSON json_t *identity =
        json_pack("{s:s,s:s,s:s}", "HOME", who->home, "USER", who->name, "LOGNAME", who->name);
    /* The sandbox's own variables were chosen with `user` in mind. */
    if (who->uid == SPAWN_USER_ID)
        json_object_update_missing(env, identity);
    else
        json_object_update(env, identity);
    json_object_update(env, extra);
    return env;
}

bool account_own(const account *who, int fd, error *err)
{
    /* A mounted folder has no owner but `user`. */
    return geteuid() != 0 || fchown(fd, who->uid, who->gid) == 0 || errno == EOVERFLOW ||
           error_errno(err, errno, "give a file to %s", who->name);
}

bool account_become(const account *who, error *err)
{
    /* Without root, init is `user` already and has no capability. */
    if (who->uid == 0 || geteuid() != 0)
        return true;
    if (setgroups(0, NULL) < 0)
        return error_errno(err, errno, "become %s", who->name);
    return privilege_drop(who->uid, who->gid, 0, err);
}
