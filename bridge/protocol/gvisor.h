/* Between a shim and cellbridge-gvisor, which runs runsc for it as PID 1 of a container.
 *
 * That program is root in the sandbox's user namespace and nowhere else. It first makes a network
 * namespace, and says so with FRAME_END. The shim gives that a tap, and sends the start: FRAME_JSON
 * {manifest, limits, platform, env?, mounts?}, with the server's connection. Without one, the
 * program only saves the template's snapshot, and ends.
 *
 * It then answers SHIM_FREEZE and SHIM_SAVE (monitor.h) on the same stream. It ends when the
 * sandbox does. */
#pragma once

#include "base/error.h"

#define GVISOR_PROGRAM "cellbridge-gvisor"

enum { GVISOR_CONTROL_FD = 3, GVISOR_SUPERVISOR_FD, GVISOR_SELF_FD, GVISOR_FD_COUNT };

/* The container's root is a small file system in memory, with these mounted in it. */
#define GVISOR_RUNSC "/runsc"       /* the folder that holds it */
#define GVISOR_KVM "/kvm"           /* the device, for that platform */
#define GVISOR_STORE "/store"       /* the sandbox's GVISOR_FOLDER */
#define GVISOR_SNAPSHOT "/snapshot" /* such a folder, of the template's snapshot */
#define GVISOR_GUEST "/guest"       /* all that gVisor sees: the host's libraries, and these */

#define GUEST_RUNTIME "/runtime"
#define GUEST_TEMPLATE "/template"
#define GUEST_SANDBOX "/sandbox" /* its root */
#define GUEST_FOLDER "/folder"   /* its folder, which is the supervisor's root */
#define GUEST_MOUNTS "/mounts"   /* its mounts, each named by its place in the start's list */

/* In GVISOR_STORE, if the last run ended because Linux killed gVisor for its memory. */
#define GVISOR_OOM_MARK "out-of-memory"

/* Allowed beyond a sandbox's limit. The first is for the zygote, and for the copy of it that a
 * kernel soon has, as gVisor copies 2 MiB for each page that is written. The rest is gVisor's own,
 * and gives the guest time to kill one process before Linux would kill gVisor. */
enum { GVISOR_ZYGOTE_MEMORY_MB = 320, GVISOR_EXTRA_MEMORY_MB = GVISOR_ZYGOTE_MEMORY_MB + 192 };

#define GVISOR_HOW_TO_INSTALL                                                                      \
    "install a release of gVisor from December 2026 or later, so that runsc is on the PATH, or "   \
    "run `make gvisor` in a checkout"

/* The guest answers in this way too: with FRAME_END, or with a FRAME_DATA that holds an `error`.
 * Nothing of it is parsed, or trusted. */
void gvisor_answer(int stream, bool is_done, const error *failure);
MUST_CHECK bool gvisor_await_answer(int stream, const char *if_silent, error *err);
