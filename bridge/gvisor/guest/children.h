/* The processes that the guest starts. It does for them what a keeper and a shim do on the host. */
#pragma once

#include "templates/template.h"
#include "zygote/call.h"

typedef struct {
    template *template;
    int kernel_zygote;
    int supervisor_zygote;
    /* Set by children_launch. */
    pid_t init;
    int pid_namespace;
    zygote_target target;
    bool has_mounts;
} children;

/* Nothing of any one sandbox is known yet: this is what a template's snapshot holds. */
MUST_CHECK bool children_start_zygotes(children *c, error *err);
void children_await_zygotes(const children *c);

/* Carries out a GUEST_LAUNCH, but for what an earlier one did. */
MUST_CHECK bool children_launch(children *c, const json_t *launch, error *err);

/* A connection on which to make a `spawn` call (ipc/spawn.h), or -1 if there is no zygote. */
int children_fork_kernel(const children *c);

/* For that request. Returns the supervisor's channel (protocol/shim.h), or -1. The descriptors are
 * borrowed. */
int children_start_supervisor(const children *c, const json_t *request, int connection,
                              int first_kernel, int oom_events);
