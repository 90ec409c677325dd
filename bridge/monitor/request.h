/* Checks the fields of the server's requests (protocol/monitor.h). The server may have been taken
 * over, and can write in the state folder, so neither its words nor that folder are trusted. */
#pragma once

#include "base/json.h"
#include "monitor/host_reserve.h"
#include "protocol/isolation_kind.h"
#include "templates/template.h"

/* What the operator chose, before the server read a byte. The paths are absolute, with no links. */
typedef struct {
    const char *state_dir;
    const char *template_store;
    bool with_zygotes;
    bool is_root;
    bool has_disk_images;
    dirty_table *dirty_table;
    char *const *allowed_mounts; /* ended by NULL */
    const char *usual_state_dir; /* of a bridge that is given none; NULL if it does not exist */
} monitor_config;

/* Borrowed from the request. */
typedef struct {
    const char *path; /* beneath the state folder */
    const char *id;
    uint32_t uid_slot;
} folder_name;

typedef struct {
    folder_name folder;
    sandbox_limits limits;
    json_t *env;
    json_t *network;
    json_t *mounts; /* checked when they are opened: see mount_sources.h */
    isolation_kind kind;
    const char *platform;
} start_request;

MUST_CHECK bool request_folder(const json_t *request, folder_name *out, error *err);
MUST_CHECK bool request_read_start(const monitor_config *config, const json_t *request,
                                   start_request *out, error *err);

/* The version that `template_dir` names, if the server could not have made it. */
template *request_template(const monitor_config *config, const json_t *request, error *err);

/* Opens a folder beneath the state folder, following no link. */
int request_open(const monitor_config *config, const char *path, error *err);

/* For the caller to free. */
char *request_cgroup_name(const monitor_config *config, const folder_name *folder);
