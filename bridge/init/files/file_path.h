/* Paths as callers write them, and as they are told of them: in the form of ipc/file_name.h. */
#pragma once

#include "init/account.h"

/* An absolute path without ".", ".." or doubled slashes, for the caller to free. One that begins
 * with "~/" is under the user's home. So is a relative one, unless the template has a working
 * folder. */
char *file_path_resolve(const account *user, span given, error *err);

/* The same for a string field of a request. An absent field is an empty path. */
char *file_path_from_field(const account *user, const json_t *request, const char *key, error *err);

json_t *file_path_to_json(const char *path);

/* For the caller to free. An empty folder gives the name alone. */
char *file_path_join(const char *folder, const char *name);
char *file_path_parent(const char *path);

/* The last part of an absolute path; "/" for the root. */
const char *file_path_name(const char *path);

/* mkdir -p, where what is made belongs to owner and is on disk by the time that this returns. */
MUST_CHECK bool file_path_make_folders(const char *path, const account *owner, error *err);
