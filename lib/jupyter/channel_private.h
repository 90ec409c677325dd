/* What channel.c shares with subscriber_gate.c. */
#pragma once

#include "jupyter/channel.h"

struct transport {
    void *context;
};

/* Puts a ZeroMQ socket behind the gate. Call it before the socket is bound. */
MUST_CHECK bool subscriber_gate_guard(subscriber_gate *gate, void *socket, error *err);
