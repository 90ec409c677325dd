/* How a sandbox is isolated: all that its supervisor knows of namespaces, cgroups and networking.
 * Another kind of isolation, such as a microVM, would implement this header. */
#pragma once

#include "base/json.h"
#include "sandbox/template/sandbox_limits.h"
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
} enclosure_usage;

/* The template version that the keeper serves. */
const template *realm_seat_template(const realm_seat *seat);

/* Starts init and moves the calling process into the sandbox's network namespace. It blocks for a
 * few milliseconds, and must be called before any thread or ZeroMQ context exists. */
enclosure *enclosure_start(const realm_seat *seat, const enclosure_spec *spec, error *err);

/* Adds the network. Call it after asking for the first kernel, which meanwhile gets ready, and
 * before any code is run. */
MUST_CHECK bool enclosure_complete(enclosure *e, error *err);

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

/* Running counts, at far less cost than the whole usage. */
uint64_t enclosure_cpu_ns(const enclosure *e);
uint64_t enclosure_oom_kills(const enclosure *e);

/* Kills every process but init, without its help. If there is no other, kills init. */
void enclosure_kill_processes(enclosure *e);

/* For a worker thread, which may still be measuring when the enclosure is freed. */
typedef struct {
    int proc_dir;
} enclosure_probe;

enclosure_probe enclosure_get_probe(const enclosure *e);

/* The disk space that no walk of files/ finds: that of open files with no name. Init's share
 * is uploads that are under way. */
uint64_t enclosure_unlinked_bytes(enclosure_probe probe, uint64_t *init_bytes);

/* Where no cgroup bounds memory, call enclosure_police_memory every ENCLOSURE_POLICE_MS while the
 * sandbox may be active. It kills the largest process if the sum is past the limit, and counts that
 * in enclosure_oom_kills. */
enum { ENCLOSURE_POLICE_MS = 250 };
bool enclosure_needs_policing(const enclosure *e);
void enclosure_police_memory(enclosure *e);
