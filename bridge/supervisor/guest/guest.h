/* The sandbox as its supervisor holds it: the ways to its shim and to init, and its time.
 * It lasts as long as the process. */
#pragma once

#include "base/json.h"
#include "jupyter/channel.h"
#include "protocol/supervisor.h"
#include "supervisor/guest/countdown.h"
#include "supervisor/guest/shim_link.h"
#include "templates/template.h"

typedef struct guest guest;

/* From a `start` call. */
guest *guest_new(const template *t, shim_link shim, const json_t *request, uv_loop_t *loop,
                 error *err);

/* Takes the limits and variables of a later `start` call. Returns how the environment has changed,
 * as a new object in which a variable that is gone is null. */
json_t *guest_renew(guest *g, const json_t *request);

/* Takes those of the variables that it lacks, and returns them as a new object. */
json_t *guest_add_variables(guest *g, json_t *variables);

uv_loop_t *guest_loop(const guest *g);
countdown_clock *guest_clock(guest *g);
shim_link *guest_shim(guest *g);
const template *guest_template(const guest *g);
const sandbox_limits *guest_limits(const guest *g);

/* The sandbox's folder, which is the supervisor's root. */
int guest_dir_fd(const guest *g);

/* The process's one ZeroMQ context, made on first use. */
transport *guest_transport(guest *g, error *err);

/* A new object: the template's variables, then `defaults` if not NULL, then the sandbox's. */
json_t *guest_environment(const guest *g, const json_t *defaults);

bool guest_is_paused(const guest *g);

int guest_connect_init(error *err);

/* Has init apply such changes to new commands, and waits for that. */
MUST_CHECK bool guest_change_environment(json_t *changes, error *err);

/* Has init install the request's "certificate", if it has one, and waits for that. */
MUST_CHECK bool guest_trust(const json_t *request, error *err);

/* These ask init and wait for no answer. guest_run takes the reference to argv. */
void guest_run(json_t *argv);
void guest_signal_group(int64_t leader, int signal_number);
