#include "cli/jupyter/unsaved_files.h"

#include "base/alloc.h"
#include "base/path.h"
#include "cli/jupyter/notebook_files.h"
#include "cli/mount_option.h"
#include "command/terminal.h"
#include "protocol/mount_list.h"

#include <limits.h>
#include <time.h>

enum { MAX_NAMED = 10 };

typedef struct {
    buffer text;
    size_t count;
} name_list;

typedef struct {
    const copier *copier;
    const char *const *downloads;
    json_t *details; /* of the sandbox */
    int64_t room_bytes;
    char *folder; /* made for the first file */
    name_list saved;
    name_list temporary;
} rescue;

static void rescue_release(rescue *r)
{
    json_decref(r->details);
    free(r->folder);
    buffer_release(&r->saved.text);
    buffer_release(&r->temporary.text);
}

static void add_name(name_list *list, const char *name)
{
    if (list->count < MAX_NAMED)
        buffer_printf(&list->text, "%s%s", list->count ? ", " : "", name);
    else if (list->count == MAX_NAMED)
        buffer_add_text(&list->text, " and more");
    list->count++;
}

/* These hold programs, settings and caches. */
static bool is_passed_over(const char *folder)
{
    static const char *const system[] = {"/bin",   "/dev", "/etc",  "/lib", "/lib32",
                                         "/lib64", "/opt", "/proc", "/run", "/sbin",
                                         "/sys",   "/usr", "/var"};
    for (size_t i = 0; i < ARRAY_LEN(system); i++) {
        if (strcmp(folder, system[i]) == 0)
            return true;
    }
    const char *name = basename(folder);
    return *name == '.' || strcmp(name, "__pycache__") == 0 || strcmp(name, "node_modules") == 0;
}

static bool is_kept_elsewhere(const rescue *r, const char *path)
{
    for (const char *const *download = r->downloads; *download; download++) {
        const char *named = *download + (strncmp(*download, "./", 2) == 0 ? 2 : 0);
        AUTO_FREE char *top = xasprintf("%s%s", *named == '/' ? "" : GUEST_HOME "/",
                                        strcmp(named, ".") == 0 ? "" : named);
        if (top[strlen(top) - 1] == '/')
            top[strlen(top) - 1] = '\0';
        if (path_is_within(path, top))
            return true;
    }
    return mount_list_covers(json_object_get(r->details, "mounts"), path) ||
           mount_list_covers(json_object_get(r->details, "volumeMounts"), path);
}

/* Not where a sandbox can write, as it could swap a link in while files are on their way. */
static bool make_folder(rescue *r, error *err)
{
    char now[sizeof "2026-01-01-0000"];
    strftime(now, sizeof now, "%Y-%m-%d-%H%M", localtime(&(time_t){time(NULL)}));
    bool fits_here =
        access(".", W_OK) == 0 && !mount_option_exposes(json_object_get(r->details, "mounts"), ".");
    AUTO_FREE char *parent = realpath(fits_here ? "." : getenv("HOME") ?: "/var/tmp", NULL);
    r->folder = xasprintf("%s/unsaved-%s-XXXXXX", parent ?: "/var/tmp", now);
    return mkdtemp(r->folder) || error_errno(err, errno, "make %s", r->folder);
}

static bool save_file(rescue *r, const char *path, const json_t *entry, error *err)
{
    bool is_at_home = path_is_within(path, GUEST_HOME);
    const char *name = path + (is_at_home ? strlen(GUEST_HOME) + 1 : 0);
    if (is_at_home && notebook_files_is_as_uploaded(r->copier, name))
        return true;
    /* A file with holes can be far larger than the disk that it takes. */
    int64_t size = strtoll(json_get_string(entry, "size") ?: "0", NULL, 10);
    if (size < 0 || (r->room_bytes -= size) < 0)
        return error_set(err, ERR_TOO_LARGE, "%s is larger than the sandbox's disk", path);
    if (!r->folder && !make_folder(r, err))
        return false;
    AUTO_FREE char *local = xasprintf("%s/%s%s", r->folder, is_at_home ? "" : "outside-home", name);
    if (!copy_out(&(copier){r->copier->bridge, .sandbox = r->copier->sandbox}, path, local, err))
        return false;
    add_name(&r->saved, name);
    return true;
}

static void search(rescue *r, const char *folder, error *failure);

static void visit(rescue *r, const char *path, const json_t *entry, error *failure)
{
    const char *permissions = json_get_string(entry, "permissions") ?: "";
    if (*permissions == 'd' && !is_passed_over(path))
        search(r, path, failure);
    /* Both times are the bridge's, in a form that sorts as text. */
    if (*permissions != '-' || strcmp(json_get_string(entry, "modifiedTime") ?: "",
                                      json_get_string(r->details, "startedAt") ?: "") < 0)
        return;
    error err = {0};
    if (path_is_within(path, "/tmp"))
        add_name(&r->temporary, path);
    else if (!save_file(r, path, entry, &err) && err.code != ERR_NOT_FOUND)
        *failure = err;
}

/* One failure costs no other file. */
static void search(rescue *r, const char *folder, error *failure)
{
    AUTO_BUFFER buffer listing = {0};
    json_scan entries;
    error err = {0};
    if (!copy_list(r->copier, folder, &listing, &entries, &err)) {
        if (err.code != ERR_NOT_FOUND && err.code != ERR_DENIED)
            *failure = err;
        return;
    }
    for (json_slice text; json_scan_next_item(&entries) && json_scan_value(&entries, &text);) {
        AUTO_JSON json_t *entry = json_parse_object(text.text, NULL);
        AUTO_FREE char *name = copy_unescape(json_get_string(entry, "name") ?: "");
        AUTO_FREE char *path = copy_path_within(folder, name);
        if (copy_is_plain_name(name) && strlen(path) < PATH_MAX && !is_kept_elsewhere(r, path))
            visit(r, path, entry, failure);
    }
}

bool unsaved_files_rescue(const copier *c, const cli_args *args, error *err)
{
    AUTO(rescue_release) rescue r = {c, .downloads = cli_values(args, "download")};
    r.details = client_call_sandbox(c->bridge, "GET", json_get_string(c->sandbox, "sandboxID"), "",
                                    NULL, err);
    if (!r.details)
        return false;
    r.room_bytes = json_get_integer(r.details, "diskSizeMB", 0) * (int64_t)MIB;
    error failure = {0};
    search(&r, "/", &failure);
    if (r.saved.count > 0)
        terminal_say("cellbridge: the kernel wrote %s. Saved in %s", buffer_string(&r.saved.text),
                     r.folder);
    if (r.temporary.count > 0)
        terminal_say("cellbridge: deleted with the kernel's sandbox: %s",
                     buffer_string(&r.temporary.text));
    return failure.code == ERR_NONE ||
           error_set(err, failure.code, "save the kernel's files: %s", failure.message);
}
