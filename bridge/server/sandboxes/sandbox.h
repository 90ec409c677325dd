/* One sandbox as the server sees it: what it is, and the state that it is in.
 *
 * The registry holds each sandbox until it is killed. Take a reference to keep one across turns of
 * the loop; every getter still answers after a kill. */
#pragma once

#include "base/json.h"
#include "protocol/isolation_kind.h"
#include "templates/sandbox_limits.h"
#include "templates/template.h"

typedef struct sandbox sandbox;

/* An id is the node's 8 hex digits, then 32 random ones. */
enum { SANDBOX_NODE_ID_LEN = 8, SANDBOX_ID_SIZE = 41, SANDBOX_TOKEN_SIZE = 65 };

/* Past this, a timeout or retention is refused. */
#define SANDBOX_MAX_TIMEOUT_S (INT64_C(1000) * 366 * 24 * 3600)

/* The numbers of both enums are stored: never change them. */
typedef enum {
    SANDBOX_RUNNING = 0,
    SANDBOX_PAUSED = 1,
    SANDBOX_HIBERNATED = 2,
    SANDBOX_KILLED = 3,
} sandbox_state;

/* What happens at the deadline. */
typedef enum {
    SANDBOX_EXPIRY_PARK = 0, /* pause, and hibernate if the host runs short */
    SANDBOX_EXPIRY_PAUSE = 1,
    SANDBOX_EXPIRY_KILL = 2,
    SANDBOX_EXPIRY_SHUT_DOWN = 3, /* keep the files, and no variables */
} sandbox_expiry;

/* What a caller chooses at creation, and a fork inherits. All zeros is the defaults. */
typedef struct {
    sandbox_limits limits;
    isolation_kind isolation;
    bool names_isolation; /* in an order: the caller chose it */
    sandbox_expiry expiry;
    bool auto_resume;
    bool no_checkpoints; /* none in the background; pausing and forking still take one */
    bool is_fork;        /* so its metadata was meant for its parent */
    char parent_id[SANDBOX_ID_SIZE]; /* of a fork, if it is known; else empty */
    int64_t retention_s; /* how long it may lie paused before it is killed; 0 is for ever */
    json_t *metadata;    /* strings by name */
    json_t *env;         /* strings by name */
    json_t *network;     /* the caller's lists (network_policy.h), "sealed" (egress.h), "public" */
    json_t *mounts;      /* see mount_list.h */
} sandbox_settings;

sandbox *sandbox_ref(sandbox *s);
/* Accepts NULL. */
void sandbox_unref(sandbox *s);

const char *sandbox_id(const sandbox *s);
sandbox_state sandbox_get_state(const sandbox *s);
/* It is paused, and will be hibernated if the host runs short. */
bool sandbox_is_parked(const sandbox *s);
/* It sleeps until a key's holder wakes it: a caller paused it, or set it to stop at
 * its deadline. */
bool sandbox_is_held(const sandbox *s);
const char *sandbox_state_name(sandbox_state state);
/* With the defaults filled in: no limit is zero and only `mounts` can be NULL. */
const sandbox_settings *sandbox_get_settings(const sandbox *s);
/* Consumes env. Snapshots get it from now on, and processes from the sandbox's next start. */
void sandbox_replace_env(sandbox *s, json_t *env);
/* The name of its template, or the id of the snapshot that it was made from. */
const char *sandbox_origin(const sandbox *s);
/* The version that it was made from; NULL if someone has removed that from the disk. */
const template *sandbox_template(const sandbox *s);
/* Its folder in the state folder, as an absolute path. */
const char *sandbox_dir(const sandbox *s);

/* Times since the epoch. A deadline of 0 is none. */
int64_t sandbox_created_us(const sandbox *s);
int64_t sandbox_state_since_ms(const sandbox *s);
int64_t sandbox_deadline_ms(const sandbox *s);
/* The last one asked for; 0 is none. */
int64_t sandbox_timeout_s(const sandbox *s);
/* When it is next due to be put to sleep or killed; 0 for never. */
int64_t sandbox_expires_ms(const sandbox *s);

const char *sandbox_access_token(const sandbox *s);
const char *sandbox_traffic_token(const sandbox *s);

/* Its creator's allowPublicTraffic. */
typedef enum { SANDBOX_PORTS_UNSET, SANDBOX_PORTS_PUBLIC, SANDBOX_PORTS_PRIVATE } sandbox_ports;
sandbox_ports sandbox_get_ports(const sandbox *s);

/* Its processes run and no change of state is under way, so it can be called (call.h). A running
 * sandbox is not ready after a reboot, until lifecycle_ensure_running has started it again. */
bool sandbox_is_ready(const sandbox *s);

/* It is paused or hibernated, and nothing is about to change that. */
bool sandbox_is_asleep(const sandbox *s);

/* Its hibernation and its copies keep every process. */
bool sandbox_saves_memory(const sandbox *s);

bool sandbox_has_desktop(const sandbox *s);
/* A person has the controls of that desktop. */
bool sandbox_is_taken_over(const sandbox *s);
void sandbox_set_taken_over(sandbox *s, bool is_taken_over);

/* It is asleep, and this server knows that its processes will go on when it wakes. */
bool sandbox_sleeps_whole(const sandbox *s);

/* It should be running but has no processes, and nothing is about to start them. */
bool sandbox_is_down(const sandbox *s);

/* Changes whenever its processes start afresh, and not when saved ones go on. */
unsigned sandbox_boots(const sandbox *s);

/* Why its last start could not go on with the processes that it had, as a sentence; or NULL. */
const char *sandbox_lost_memory(const sandbox *s);

/* It has a supervisor, which answers also while the sandbox is paused. */
bool sandbox_has_supervisor(const sandbox *s);

/* It has left this node of a cluster. It can still be connected to, but not changed. */
bool sandbox_has_moved(const sandbox *s);
