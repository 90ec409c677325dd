/* `cellbridge backup` and `restore`. A backup is a folder of exports, and an index of them. */
#include "base/alloc.h"
#include "base/file.h"
#include "cli/archive_file.h"
#include "cli/backup_teams.h"
#include "cli/copy.h"
#include "cli/not_kept.h"
#include "command/interrupt.h"
#include "command/terminal.h"
#include "ipc/json_file.h"

#include <sys/stat.h>

#define INDEX_FILE "backup.json"

enum { BACKUP_FORMAT = 1, MAX_TRIES = 3, MAX_INDEX_BYTES = 16 * MIB };

typedef struct {
    const char *name;
    const char *listing;
    const char *id_field;
    bool has_variables;
} kind;

/* A restore goes backwards, so that a volume is there before the sandboxes that mount it. */
static const kind kinds[] = {
    {"sandboxes", "/v2/sandboxes?limit=1000", "sandboxID", .has_variables = true},
    {"snapshots", "/snapshots?limit=100&templates=true", "snapshotID", .has_variables = false},
    {"volumes", "/volumes", "volumeID", .has_variables = false},
};

typedef struct {
    client *bridge;
    const char *dir;
    json_t *files;
    json_t *carried; /* template versions that a file holds already; NULL to carry none */
    size_t failures;
} backup;

static bool is_not_yet_carried(void *data, const json_t *version)
{
    const backup *b = data;
    return b->carried && !json_object_get(b->carried, json_get_string(version, "version"));
}

static json_t *fetch(backup *b, const kind *k, const char *id, const char *file, bool has_memory,
                     error *err)
{
    AUTO_FREE char *segment = client_escape(id);
    AUTO_FREE char *route = xasprintf("/%s/%s/export?identity=true&memory=%s", k->name, segment,
                                      has_memory ? "true" : "false");
    AUTO_FREE char *path = xasprintf("%s/%s", b->dir, file);
    return archive_file_fetch(b->bridge, route, path, is_not_yet_carried, b, err);
}

/* One that has been deleted meanwhile is no failure. */
static bool is_gone(const error *err)
{
    return err->code == ERR_NOT_FOUND && strstr(err->message, "was not found");
}

static void save_one(backup *b, const kind *k, const char *id)
{
    AUTO_FREE char *segment = client_escape(id);
    AUTO_FREE char *file = xasprintf("%s.tar.zst", segment);
    error err = {0};
    AUTO_JSON json_t *manifest = fetch(b, k, id, file, true, &err);
    /* A volume's file may have gone while it was being read. */
    for (int tries = 1; !manifest && !k->has_variables && tries < MAX_TRIES; tries++)
        manifest = fetch(b, k, id, file, true, &err);
    if (!manifest && !is_gone(&err)) {
        b->failures++;
        terminal_say("%s: %s", id, err.message);
        manifest = k->has_variables ? fetch(b, k, id, file, false, &err) : NULL;
        terminal_say("%s: %s", id, manifest ? "only its files were saved" : "not saved");
    }
    if (!manifest)
        return;
    not_kept_report(id, manifest);
    json_array_append_new(b->files, json_string(file));
    json_object_set_new(
        b->carried, json_get_string(json_object_get(manifest, "template"), "version"), json_true());
}

static bool save_all(backup *b, error *err)
{
    if (!backup_teams_save(b->bridge, b->dir, err))
        return false;
    for (const kind *k = kinds; k < kinds + ARRAY_LEN(kinds); k++) {
        AUTO_JSON json_t *rows = client_get_pages(b->bridge, k->listing, err);
        if (!rows)
            return false;
        for (size_t i = 0; i < json_array_size(rows); i++) {
            save_one(b, k, json_get_string(json_array_get(rows, i), k->id_field) ?: "");
            if (interrupt_is_pending(NULL))
                return error_set(err, ERR_INTERNAL, "interrupted");
        }
    }
    AUTO_JSON json_t *index = json_pack("{si sO}", "format", BACKUP_FORMAT, "files", b->files);
    AUTO_FREE char *text = json_dumps(index, JSON_INDENT(2));
    AUTO_FREE char *path = xasprintf("%s/" INDEX_FILE, b->dir);
    return file_replace(AT_FDCWD, path, span_of(text), 0600, err);
}

static int conclude(size_t failures, const char *lack, error *err)
{
    if (failures > 0)
        error_format(err, ERR_INTERNAL, "%zu %s", failures, lack);
    return failures > 0 ? CLI_FAILED : CLI_OK;
}

static int run_backup(const cli_args *args, error *err)
{
    const char *dir = cli_operand(args, 0);
    AUTO_CLIENT client *c = client_open(args, err);
    if (!c || !file_make_parents(AT_FDCWD, dir, 0700, err))
        return CLI_FAILED;
    if (mkdir(dir, 0700) < 0 && (errno != EEXIST || rmdir(dir) < 0 || mkdir(dir, 0700) < 0)) {
        error_format_errno(err, errno, "make a new folder %s", dir);
        return CLI_FAILED;
    }
    interrupt_defer();
    AUTO_JSON json_t *files = json_array();
    AUTO_JSON json_t *carried = cli_flag(args, "no-templates") ? NULL : json_object();
    backup b = {c, dir, files, carried, 0};
    if (save_all(&b, err))
        return conclude(b.failures, "could not be saved whole; the others are in the backup", err);
    file_remove_tree(AT_FDCWD, dir, NULL);
    return CLI_FAILED;
}

/* The names of the archives, newest first. */
static json_t *read_index(const char *dir, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" INDEX_FILE, dir);
    AUTO_JSON json_t *index = json_file_read_at(AT_FDCWD, path, MAX_INDEX_BYTES, err);
    json_t *files = NULL;
    if (!index || !json_field_string_list(index, "files", &files, err)) {
        error_prefix(err, "%s is not a finished backup", dir);
        return NULL;
    }
    if (json_get_integer(index, "format", 0) != BACKUP_FORMAT) {
        error_format(err, ERR_UNSUPPORTED, "%s is not in format %d", path, BACKUP_FORMAT);
        return NULL;
    }
    return json_incref(files) ?: json_array();
}

static char *path_at(const char *dir, const json_t *files, size_t index)
{
    return copy_path_within(dir, json_string_value(json_array_get(files, index)));
}

static int run_restore(const cli_args *args, error *err)
{
    const char *dir = cli_operand(args, 0);
    AUTO_JSON json_t *files = read_index(dir, err);
    AUTO_CLIENT client *c = files ? client_open(args, err) : NULL;
    if (!c || !client_send(c, &(client_request){"GET", .path = "/health"}, err))
        return CLI_FAILED;
    error why;
    for (size_t i = 0; i < json_array_size(files) && !cli_flag(args, "no-templates"); i++) {
        AUTO_FREE char *path = path_at(dir, files, i);
        if (!archive_file_install_template(path, &why))
            terminal_say("%s: %s", path, why.message);
    }
    size_t failures = backup_teams_restore(c, dir);
    for (size_t i = json_array_size(files); i-- > 0;) {
        AUTO_FREE char *path = path_at(dir, files, i);
        AUTO_JSON json_t *reply = archive_file_send(c, "/imports?identity=true", path, &why);
        if (reply)
            not_kept_report(json_get_string(reply, "sandboxID"), reply);
        else
            terminal_say("%s: %s", path, why.message);
        failures += !reply;
    }
    return conclude(failures, "could not be restored; the others were", err);
}

static const cli_option options[] = {
    {"no-templates", .help = "leave this machine's template store alone"},
    {0},
};

static const cli_example backup_examples[] = {
    {"Back up every night", "cellbridge backup /srv/backups/$(date +%F)"},
    {0},
};

CLI_COMMAND(
    backup_command, .name = "backup", .operands = "DIR", .summary = "Back up a running bridge",
    .description =
        "Writes every team, key, sandbox, snapshot and volume, and the templates in use, to "
        "the new folder DIR. Sandboxes stay as they are. The backup holds their "
        "tokens and variables, so keep it private. It holds usage, the audit record and encrypted "
        "secrets, but not the secrets' key.",
    .group = CLI_GROUP_BRIDGE, .options = options, .examples = backup_examples,
    .calls_bridge = true, .run = run_backup);

static const cli_example restore_examples[] = {
    {"Fill a new bridge", "cellbridge restore /srv/backups/2027-01-31"},
    {0},
};

CLI_COMMAND(restore_command, .name = "restore", .operands = "DIR",
            .summary = "Restore a backup into a running bridge",
            .description =
                "Sandboxes, snapshots and volumes keep their ids and tokens. Template versions "
                "that the store lacks are added to it. Nothing that exists is replaced.",
            .group = CLI_GROUP_BRIDGE, .options = options, .examples = restore_examples,
            .calls_bridge = true, .run = run_restore);
