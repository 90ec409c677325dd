#include "cli/backup_teams.h"

#include "base/alloc.h"
#include "base/file.h"
#include "cli/units.h"
#include "command/terminal.h"

#include <time.h>

#define TEAMS_FILE "teams.json"

enum { FORMAT = 1, MAX_FILE_BYTES = 64 * MIB };

bool backup_teams_save(client *c, const char *dir, error *err)
{
    AUTO_JSON json_t *keys = client_call(c, NULL, "GET", "/keys", NULL, err);
    AUTO_JSON json_t *teams = keys ? client_call(c, NULL, "GET", "/teams", NULL, err) : NULL;
    if (json_array_size(teams) == 0)
        return teams != NULL;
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

size_t backup_teams_restore(client *c, const char *dir)
{
    AUTO_FREE char *path = xasprintf("%s/" TEAMS_FILE, dir);
    AUTO_BUFFER buffer text = {0};
    error err = {0};
    AUTO_JSON json_t *whole = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &err)
                                  ? json_parse_object(buffer_span(&text), &err)
                                  : NULL;
    if (!whole && err.code == ERR_NOT_FOUND)
        return 0;
    if (json_get_integer(whole, "format", 0) != FORMAT) {
        terminal_say("%s: %s", path, whole ? "it is in a format that is not known" : err.message);
        return 1;
    }
    size_t failures = 0;
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(whole, "teams"), index, item)
        failures += !restore_team(c, item);
    json_array_foreach (json_object_get(whole, "keys"), index, item)
        failures += !restore_key(c, item);
    return failures;
}
