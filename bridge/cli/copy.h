/* Copying files and folders between this machine and a sandbox. Content streams, and a file takes
 * its name only once it is whole. A remote path is relative to the sandbox's home folder. */
#pragma once

#include "base/json_scan.h"
#include "cli/baseline.h"
#include "cli/client.h"

typedef struct {
    client *bridge;
    const json_t *sandbox;
    bool shows_progress;
    bool is_exact;      /* links stay links, and the umask takes only others' right to write */
    baseline *baseline; /* optional: notes what goes in, and merges what comes out */
} copier;

/* As cp -r does, each copies into the target if that is a folder or ends with "/", and else to
 * that name. A local "-" is standard input or output. A source that is a link is followed. Unless
 * is_exact, so are links to files inside a folder. What is left out is named on standard error. */
MUST_CHECK bool copy_in(const copier *c, const char *local, const char *remote, error *err);
MUST_CHECK bool copy_out(const copier *c, const char *remote, const char *local, error *err);

/* For those that copy. */

/* Calls a method of E2B's file service on a path. */
json_t *copy_call(const copier *c, const char *method, const char *remote, error *err);

/* The same with further fields, which it consumes. */
json_t *copy_call_with(const copier *c, const char *method, const char *remote, json_t *fields,
                       error *err);

/* A name or path in the form in which it travels, and back. The caller frees each. */
char *copy_escape(const char *name);
char *copy_unescape(const char *text);

/* Gives a scan of a folder's entries, which may be too many for one tree. It borrows listing. */
MUST_CHECK bool copy_list(const copier *c, const char *remote, buffer *listing, json_scan *entries,
                          error *err);

MUST_CHECK bool copy_move(const copier *c, const char *remote, const char *new_remote, error *err);

/* The route that holds a file's content. The caller frees it. */
char *copy_content_route(const char *remote);

/* Whether an entry that the file service sent is a folder. */
bool copy_entry_is_folder(const json_t *entry);

/* Whether it is one name, which leads nowhere but into its folder. */
bool copy_is_plain_name(const char *name);

/* The source's last name within the folder, or the folder itself for ".". The caller frees it. */
char *copy_path_within(const char *folder, const char *source);
