#include "cli/backup_teams.h"

#include "base/alloc.h"
#include "base/file.h"
#include "cli/units.h"
#include "command/terminal.h"
#include "ipc/json_file.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#define TEAMS_FILE "teams.json"
#define RECORDS_FILE "team-%s.json"
#define AUDIT_FILE "audit.jsonl"
#define OPERATOR "operator"

enum { FORMAT = 1, MAX_FILE_BYTES = 128 * MIB };

static bool save_records(client *c, const char *dir, const char *team, error *err)
{
    AUTO_FREE char *name = client_escape(team);
    AUTO_FREE char *route = xasprintf("/teams/%s/export", name);
    AUTO_FREE char *path = xasprintf("%s/" RECORDS_FILE, dir, name);
    AUTO_BUFFER buffer text = {0};
    return client_call_for_text(c, NULL, "GET", route, NULL, &text, err) &&
           file_replace(AT_FDCWD, path, buffer_span(&text), 0600, err);
}

static bool write_entries(void *fd, json_t *entries, error *err)
{
    AUTO_BUFFER buffer lines = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_write(&lines, json_array_get(entries, i));
        buffer_add_text(&lines, "\n");
    }
    return file_write_all(*(int *)fd, buffer_span(&lines), err);
}

static bool save_audit(client *c, const char *dir, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" AUDIT_FILE, dir);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "create %s", path);
    return client_walk_pages(c, "/audit?limit=10000", write_entries, &fd, err) &&
           (fsync(fd) == 0 || error_errno(err, errno, "write %s", path));
}

bool backup_teams_save(client *c, const char *dir, error *err)
{
    AUTO_JSON json_t *keys = client_call(c, NULL, "GET", "/keys", NULL, err);
    AUTO_JSON json_t *teams = keys ? client_call(c, NULL, "GET", "/teams", NULL, err) : NULL;
    bool ok = teams && save_audit(c, dir, err) && save_records(c, dir, OPERATOR, err);
    for (size_t i = 0; ok && i < json_array_size(teams); i++)
        ok = save_records(c, dir, json_get_string(json_array_get(teams, i), "name") ?: "", err);
    if (!ok || json_array_size(teams) == 0)
        return ok;
    AUTO_JSON json_t *whole =
        json_pack("{si sO sO}", "format", FORMAT, "teams", teams, "keys", keys);
    AUTO_FREE char *text = json_dumps(whole, JSON_INDENT(2));
    AUTO_FREE char *path = xasprintf("%s/" TEAMS_FILE, dir);
    return file_replace(AT_FDCWD, path, span_of(text), 0600, err);
}

static bool post(client *c, const char *path, const json_t *body, const char *name)
{
    error err = {0};
    AUTO_JSON json_t *reply = client_call(c, NULL, "POST", path, body, &err);
    if (!reply)
        terminal_say("%s: %s", name ?: path, err.message);
    return reply != NULL;
}

static bool restore_team(client *c, json_t *team)
{
    json_object_del(team, "createdAt");
    json_object_del(team, "deleted");
    json_object_del(team, "inUse");
    return post(c, "/teams", team, json_get_string(team, "name"));
}

/* One that has ended is left out. */
static bool restore_key(client *c, const json_t *key)
{
    const char *expiry = json_get_string(key, "expiresAt");
    int64_t expiry_s = 0;
    if (strcmp(json_get_string(key, "state") ?: "", "active") != 0 ||
        (expiry &&
         (!units_parse_time(units_moment(expiry).text, &expiry_s) || expiry_s <= time(NULL))))
        return true;
    AUTO_JSON json_t *body =
        json_pack("{sO* sO* sO* sO* so*}", "team", json_object_get(key, "team"), "name",
                  json_object_get(key, "name"), "keyID", json_object_get(key, "keyID"), "hash",
                  json_object_get(key, "hash"), "expiresInSeconds",
                  expiry ? json_integer(expiry_s - time(NULL)) : NULL);
    return post(c, "/keys", body, json_get_string(key, "keyID"));
}

/* An earlier version's backup has none. */
static bool restore_records(client *c, const char *dir, const char *team)
{
    AUTO_FREE char *name = client_escape(team);
    AUTO_FREE char *route = xasprintf("/teams/%s/import", name);
    AUTO_FREE char *path = xasprintf("%s/" RECORDS_FILE, dir, name);
    error err = {0};
    AUTO_JSON json_t *records = json_file_read_at(AT_FDCWD, path, MAX_FILE_BYTES, &err);
    if (!records && err.code == ERR_NOT_FOUND)
        return true;
    AUTO_JSON json_t *reply = records ? client_call(c, NULL, "POST", route, records, &err) : NULL;
    long long unreadable_count = json_get_integer(reply, "unreadableSecrets", 0);
    if (!reply)
        terminal_say("%s: %s", path, err.message);
    else if (unreadable_count > 0)
        terminal_say("%s: %lld of its secrets were stored with another key: start the bridge with "
                     "the old CELLBRIDGE_SECRETS_KEY or secrets-key, or update them",
                     team, unreadable_count);
    return reply != NULL;
}

size_t backup_teams_restore(client *c, const char *dir)
{
    size_t failures = !restore_records(c, dir, OPERATOR);
    AUTO_FREE char *path = xasprintf("%s/" TEAMS_FILE, dir);
    error err = {0};
    AUTO_JSON json_t *whole = json_file_read_at(AT_FDCWD, path, MAX_FILE_BYTES, &err);
    if (!whole && err.code == ERR_NOT_FOUND)
        return failures;
    if (json_get_integer(whole, "format", 0) != FORMAT) {
        terminal_say("%s: %s", path, whole ? "it is in a format that is not known" : err.message);
        return failures + 1;
    }
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(whole, "teams"), index, item) {
        failures += !restore_team(c, item);
        failures += !restore_records(c, dir, json_get_string(item, "name") ?: "");
    }
    json_array_foreach (json_object_get(whole, "keys"), index, item)
        failures += !restore_key(c, item);
    return failures;
}
