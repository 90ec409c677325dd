/* The calls of protocol/volume.h, on the parts that serve a sandbox's own files. */
#pragma once

#include "init/call.h"
#include "init/volume/allowance.h"

typedef struct {
    init_call call; /* its user is the owner of what is made */
    allowance *space;
} volume_call;

/* Reads the call from its socket. The caller then finishes it. */
MUST_CHECK bool operations_carry_out(volume_call *c, error *err);
