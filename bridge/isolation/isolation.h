/* The boundary around a sandbox: all that the server knows of how one is isolated.
 *
 * It has operations and byte streams. No descriptor, shared memory, pid or /proc crosses it, so a
 * microVM could stand behind it. Inside are the supervisor, init and the kernels, and whatever
 * comes from them is hostile.
 *
 * A sandbox or snapshot goes by its folder in the state folder. isolation_start and
 * isolation_connect never wait for a sandbox; the other operations block, and any thread may call
 * them. */
#pragma once

#include "base/json.h"
#include "protocol/isolation_kind.h"
#include "templates/template.h"

typedef struct isolation isolation;

/* Starts the monitor, and then takes all privilege from the calling process, which must have one
 * thread. From then on it can use the state folder, and the descriptors that it has open.
 * Sandboxes can mount the host's folders beneath allowed_mounts, which is ended by NULL. */
isolation *isolation_open(const char *state_dir, bool with_zygotes,
                          const char *const *allowed_mounts, error *err);

/* Becomes readable if the monitor has died, after which nothing can be started or removed. */
int isolation_lifeline(const isolation *iso);

/* For a process about to exit. Waits until every process that any server has started for this
 * state folder has ended; false if that takes over timeout_ms. */
bool isolation_close(isolation *iso, int timeout_ms);

/* The templates that it can start, as template.h has them. These three take microseconds. */
json_t *isolation_template_catalog(const isolation *iso, error *err);
/* The folder of the current version, as a new string. */
char *isolation_find_template(const isolation *iso, const char *name, error *err);
template *isolation_open_template(const isolation *iso, const char *dir, error *err);

/* Gets ready to start sandboxes of that version quickly, or lets go of what that took. */
MUST_CHECK bool isolation_warm(isolation *iso, const template *t, error *err);
void isolation_cool(isolation *iso, const template *t);

typedef struct {
    const char *dir;
    uint32_t uid_slot; /* see identity.h */
} isolation_place;

typedef struct {
    isolation_place place;
    const template *template;
    sandbox_limits limits;
    json_t *env;
    json_t *network; /* see network_policy.h */
    json_t *mounts;  /* see mount_list.h */
    isolation_kind kind;
    const char *platform; /* gVisor's, or NULL for the default */
} isolation_spec;

/* Returns a stream to the new supervisor, on which to make its `start` call. Every guard is in
 * force before any code runs; if one cannot be, that call fails. ERR_BUSY: too many starts wait.
 *
 * If the folder has saved memory, that is used up: the supervisor that was saved gets the call, and
 * the processes beneath init go on. If it cannot be loaded, a new supervisor does. */
int isolation_start(isolation *iso, const isolation_spec *spec, error *err);

typedef enum { SANDBOX_SUPERVISOR, SANDBOX_INIT } sandbox_service;

/* A new stream, which does not block. ERR_UNAVAILABLE if the sandbox is not running. */
int isolation_connect(const isolation *iso, const char *dir, sandbox_service service, error *err);

/* The same for a sandbox that is not running. The stream takes one call that reads what its
 * supervisor has stored: see READER_PROGRAM in protocol/supervisor.h. */
int isolation_connect_history(const isolation *iso, isolation_place place, error *err);

/* Whether it has processes that these operations reach. */
bool isolation_holds(const isolation *iso, const char *dir);

/* Whether a running sandbox has a disk of its own. If not, it writes to the host's. */
bool isolation_bounds_disk(const isolation *iso, const char *dir);

/* Stops or restarts init and all that runs beneath it. The supervisor goes on answering. */
MUST_CHECK bool isolation_freeze(const isolation *iso, const char *dir, bool frozen, error *err);

/* For a frozen sandbox under gVisor. Stores its memory and syncs its files, as of one instant. From
 * then on its supervisor stands still too, with its streams open, so that it can be stopped, copied
 * or packed as it was saved. isolation_freeze, either way, discards what was saved and ends that.
 * After a failure it is still frozen, and nothing is saved. */
MUST_CHECK bool isolation_save(const isolation *iso, const char *dir, error *err);

/* In force on return, for open connections too. */
MUST_CHECK bool isolation_set_network(const isolation *iso, const char *dir, json_t *network,
                                      error *err);

/* What it has sent and been refused since its processes started: see network_report_to_json. */
json_t *isolation_network_report(const isolation *iso, const char *dir, error *err);

typedef struct {
    int64_t cpu_ns;
    int64_t memory_bytes; /* cache included */
    int64_t cache_bytes;
} isolation_usage;

MUST_CHECK bool isolation_measure(const isolation *iso, const char *dir, isolation_usage *usage,
                                  error *err);
/* Also of one that is not running, and of a snapshot. 0 if it is gone. */
int64_t isolation_measure_disk(const isolation *iso, const char *dir);

/* The layers that sandboxes and snapshots share, which that leaves out:
 * {NAME: {bytes, users: ["sandboxes-ID" or "snapshots-ID"]}, ...} */
json_t *isolation_list_layers(const isolation *iso, error *err);

/* Saves a frozen or stopped sandbox as a snapshot, restores a snapshot as new sandboxes, or does
 * both at once. The copies share their files, and any saved memory, with which comes the output
 * log. With files_only, which is not for a snapshot, they get neither memory nor contexts. Their
 * folders are not synced, and a failure may leave parts to be destroyed. */
MUST_CHECK bool isolation_copy(const isolation *iso, isolation_place from,
                               const isolation_place *to, size_t count, const template *t,
                               bool files_only, error *err);

/* How a sandbox's files differ from its template, as protocol/archive.h describes. */
typedef struct {
    int bytes;   /* blocks */
    int outcome; /* becomes readable when isolation_stream_finish would not wait */
} isolation_stream;

/* To be read to its end. `from` is a snapshot, or a sandbox that stays frozen or stopped. */
MUST_CHECK bool isolation_pack(const isolation *iso, isolation_place from, const template *t,
                               isolation_stream *out, error *err);

/* To be written, with bytes that may be hostile. Makes a sandbox's or a snapshot's folder, which
 * after a failure is to be destroyed. Each entry counts as 4 KiB or more. */
MUST_CHECK bool isolation_unpack(const isolation *iso, isolation_place to, const template *t,
                                 uint64_t max_bytes, isolation_stream *out, error *err);

/* The same two for all the files of a volume, whose folder exists. Sandboxes may be using it. */
MUST_CHECK bool isolation_pack_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                                      isolation_stream *out, error *err);
MUST_CHECK bool isolation_unpack_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                                        isolation_stream *out, error *err);

/* Closes the stream, and waits to learn whether it was whole, or why it was broken off. */
MUST_CHECK bool isolation_stream_finish(isolation_stream *s, error *err);

/* A stream, which does not block, for one call to a volume (protocol/volume.h). The first mounts
 * the volume, until it is released and its calls have ended. Neither of these waits, and only the
 * loop's thread may call them. */
int isolation_connect_volume(isolation *iso, const char *dir, uint32_t size_mb, error *err);
void isolation_release_volume(isolation *iso, const char *dir);

/* Removes its contexts and any saved memory, and leaves the files alone. It must have
 * no processes. */
MUST_CHECK bool isolation_forget_variables(const isolation *iso, const char *dir, error *err);

/* Returns once no process is left, in whatever condition it was. The files stay. */
void isolation_stop(const isolation *iso, const char *dir);

/* Removes all that is stored of a stopped sandbox, a snapshot or a volume. */
MUST_CHECK bool isolation_destroy(const isolation *iso, const char *dir, error *err);
