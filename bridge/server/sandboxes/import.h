/* Makes a sandbox or a snapshot from an archive whose manifest has been read and checked. */
#pragma once

#include "protocol/export_file.h"
#include "server/sandboxes/call.h"
#include "server/sandboxes/scope.h"

/* What a restored sandbox keeps, so that its callers can go on. */
typedef struct {
    const char *id;
    const char *access_token;
    const char *traffic_token;
    const char *origin;
    bool was_running; /* then it starts again at its next use, as after a reboot */
} import_identity;

/* All is borrowed until done. */
typedef struct {
    export_reader *reader;
    const char *template_dir;
    sandbox_settings settings; /* limits that this host cannot give are lowered */
    int64_t timeout_s;
    uint64_t max_file_bytes;
    bool trusts_memory;       /* even if another bridge saved it */
    bool is_restore;          /* by the operator, whom no quota holds back */
    import_identity identity; /* all zeros for a new one */
    struct {
        const char *id; /* NULL for a sandbox */
        const char *sandbox_id;
        bool is_named;
    } snapshot;
} import_order;

/* The result is {"id"}. By the time that done has an error, nothing is left of the import. */
void import_archive(scope *owner, const import_order *order, sandbox_done done, void *data);
