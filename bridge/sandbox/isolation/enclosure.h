/* How a sandbox is isolated: all that its supervisor knows of namespaces, cgroups and networking.
 * Another kind of isolation, such as a microVM, would implement this header. */
#pragma once

#include "base/json.h"
#include "sandbox/isolation/sandbox_limits.h"
#include "sandbox/template/template.h"

/* What a supervisor inherits from its keeper. */
typedef struct realm_seat realm_seat;

typedef struct enclosure enclosure;

typedef struct {
    const char *id;
    const char *dir;   /* absolute; files/ and work/ are made in it if missing */
    uint32_t uid_slot; /* see identity.h */
    sandbox_limits limits;
    const json_t *env;     /* init's whole environment */
    const json_t *network; /* see network_policy.h */
    int init_listener;     /* borrowed; becomes init's descriptor 3 */
} enclosure_spec;

typedef struct {
    uint64_t cpu_ns;
    uint64_t memory_bytes; /* cache included */
    uint64_t cache_bytes;
    uint64_t oom_kills; /* a running count */
} enclosure_usage;

/* The template version that the keeper serves. */
const template *realm_seat_template(const realm_seat *seat);

/* Starts init and moves the calling process into the sandbox's network namespace. It blocks for a
 * few milliseconds, and must be called before any thread or ZeroMQ context exists. */
enclosure *enclosure_start(const realm_seat *seat, const enclosure_spec *spec, error *err);

/* Kills every process, waits until they are gone and removes the cgroups. Files stay. */
void enclosure_free(enclosure *e);

/* Borrowed. Becomes readable once init, and so the whole sandbox, has ended. */
int enclosure_pidfd(const enclosure *e);

/* A new connection on which to make a `spawn` call (ipc/spawn.h), or -1 if there is no zygote to
 * be had. If it closes before the pid arrives, ask init instead. */
int enclosure_call_zygote(enclosure *e, error *err);

/* Stops or restarts every process. Returns once they have stopped. */
MUST_CHECK bool enclosure_freeze(enclosure *e, bool frozen, error *err);

MUST_CHECK bool enclosure_set_network(enclosure *e, const json_t *network, error *err);

void enclosure_read_usage(enclosure *e, enclosure_usage *usage);

/* The same count as in the usage, at far less cost. */
uint64_t enclosure_oom_kills(const enclosure *e);

/* Where no cgroup bounds memory, call enclosure_police_memory every ENCLOSURE_POLICE_MS while the
 * sandbox may be active. It kills the largest process if the sum is past the limit, and counts that
 * in oom_kills. */
enum { ENCLOSURE_POLICE_MS = 250 };
bool enclosure_needs_policing(const enclosure *e);
void enclosure_police_memory(enclosure *e);
