/* Moves an export between a bridge and a file here. The path "-" is standard output or input. */
#pragma once

#include "cli/client.h"

/* Says whether the template version, which is the manifest's "template", is to be carried. */
typedef bool archive_file_carries(void *data, const json_t *version);

/* Fetches `route`, and returns the manifest. The file is private, and appears once it is
 * on disk. */
json_t *archive_file_fetch(client *c, const char *route, const char *path,
                           archive_file_carries *carries, void *data, error *err);

/* Sends it to `route`, and returns the reply. */
json_t *archive_file_send(client *c, const char *route, const char *path, error *err);

/* Adds the template that it carries, if any, to this machine's store. */
MUST_CHECK bool archive_file_install_template(const char *path, error *err);
