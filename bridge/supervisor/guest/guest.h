/* The sandbox as its supervisor holds it: the enclosure, the way to init, and its time.
 * It lasts as long as the process. */
#pragma once

#include "jupyter/channel.h"
#include "sandbox/isolation/enclosure.h"
#include "supervisor/guest/countdown.h"

#define GUEST_HOME "/home/user"
#define GUEST_CHECKPOINTS "/var/lib/cellbridge/checkpoints"

typedef struct guest guest;

/* Starts the enclosure that a `start` call describes. No thread may exist yet. */
guest *guest_start(const realm_seat *seat, const json_t *request, uv_loop_t *loop, error *err);

/* Kills every process and waits until they are gone. All that may follow is the process's exit. */
void guest_stop(guest *g);

uv_loop_t *guest_loop(const guest *g);
countdown_clock *guest_clock(guest *g);
enclosure *guest_enclosure(const guest *g);
const template *guest_template(const guest *g);
const sandbox_limits *guest_limits(const guest *g);

/* The sandbox's folder on the host. */
int guest_dir_fd(const guest *g);

/* The process's one ZeroMQ context, made on first use. */
transport *guest_transport(guest *g, error *err);

/* A new object: the template's variables, then `defaults` if not NULL, then the sandbox's. */
json_t *guest_environment(const guest *g, const json_t *defaults);

MUST_CHECK bool guest_set_paused(guest *g, bool paused, error *err);
bool guest_is_paused(const guest *g);

int guest_connect_init(const guest *g, error *err);

/* These ask init and wait for no answer. guest_run takes the reference to argv. */
void guest_run(const guest *g, json_t *argv);
void guest_signal_group(const guest *g, int64_t leader, int signal_number);
