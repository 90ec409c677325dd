/* A sandbox under gVisor, as its shim holds it: one container, in which cellbridge-gvisor stands
 * where init would. The cgroups, the disk and the tap are those of any sandbox. */
#pragma once

#include "monitor/instance.h"

/* In place of instance_start. Nothing runs until gvisor_launch. */
MUST_CHECK bool gvisor_start(instance *inst, const start_request *request, error *err);

/* The network policy must be in force. From here on the connection is the container's to answer. */
MUST_CHECK bool gvisor_launch(instance *inst, int connection, error *err);

MUST_CHECK bool gvisor_freeze(const instance *inst, bool frozen, error *err);
MUST_CHECK bool gvisor_save(const instance *inst, error *err);

/* Once its processes are gone: leaves word for the next start if Linux killed them for memory. */
void gvisor_note_end(const instance *inst);
