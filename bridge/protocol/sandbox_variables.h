/* The environment variables by which a template sets up its sandboxes. Like any others, they pass
 * to forks, snapshots and exports. None of them gives a sandbox more than it would have without. */
#pragma once

/* The user of a command or file request that names none, and where its relative paths start. */
#define SANDBOX_VARIABLE_USER "CELLBRIDGE_USER"
#define SANDBOX_VARIABLE_WORKDIR "CELLBRIDGE_WORKDIR"

/* A shell command that replaces the recipe's `start`, and one that succeeds once it is ready. */
#define SANDBOX_VARIABLE_START "CELLBRIDGE_START"
#define SANDBOX_VARIABLE_READY "CELLBRIDGE_READY"
/* What stands in for a ready command that only waits, as the step script found and reads it. */
#define SANDBOX_VARIABLE_READY_SIGNS "CELLBRIDGE_READY_SIGNS"

/* The image whose files lie in the sandbox's layers. If it is set, the template's zygote and the
 * host's folders are not used. */
#define SANDBOX_VARIABLE_IMAGE "CELLBRIDGE_IMAGE"

/* The command that runs the sandbox's desktop (see desktop.h). Only a template's own counts. */
#define SANDBOX_VARIABLE_DESKTOP "CELLBRIDGE_DESKTOP"

/* Carries out a step of a build, or runs the start command. It describes its arguments. */
#define SANDBOX_STEP_SCRIPT "/.cellbridge/build/step.sh"
