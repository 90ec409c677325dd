/* The server's handle on a realm: a keeper process, with the zygote of one template version, that
 * forks a supervisor for each sandbox. */
#pragma once

#include "base/error.h"

typedef struct realm realm;

/* The keeper's last argument, if every kernel is to start cold. */
#define REALM_NO_ZYGOTE "--no-zygote"

/* Starts the keeper and returns at once; the zygote warms up meanwhile. template_dir is absolute.
 * Keeper and zygote log to log_fd, which is borrowed. They may outlive the server, so that should
 * be a file and not the server's own standard error. */
realm *realm_new(const char *template_dir, bool with_zygote, int log_fd, error *err);

/* The keeper goes on until its last supervisor has ended. */
void realm_free(realm *r);

/* A connection to a new supervisor, on which to make the `start` call. Never blocks.
 * ERR_BUSY: too many launches wait. ERR_UNAVAILABLE: the keeper is gone; make a new realm.
 * If the host allows no namespaces, the call is answered with an error that says what to change. */
int realm_launch(realm *r, error *err);

/* Kills what a dead supervisor left of a sandbox and removes its cgroups. Blocks: use a worker. */
void realm_sweep(const char *sandbox_id);
