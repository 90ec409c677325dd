/* The insides of a sandbox and of the registry, for the files of this folder alone.
 * Only the loop's thread changes them. */
#pragma once

#include "ipc/peer.h"
#include "isolation/identity.h"
#include "protocol/monitor.h"
#include "server/sandboxes/scope.h"
#include "server/sandboxes/template_pool.h"
#include "server/store/store.h"

#include <sys/queue.h>

#define SANDBOX_RECORD_KIND "sandbox"

/* How far a sandbox's time and counters have been charged. See meter.h. */
typedef struct {
    int64_t until_ms;
    int64_t cpu_us;
    int64_t cells;
    int64_t bytes_out;
    int64_t refusals;
    uint64_t start_count;
} meter_marks;

struct sandbox {
    char id[SANDBOX_ID_SIZE]; /* first, so that a sandbox is its own search key */
    registry *registry;
    char *dir;
    unsigned references;
    bool listed;
    TAILQ_ENTRY(sandbox) link;
    LIST_ENTRY(sandbox) owner_link;

    /* Stored. */
    scope *owner;
    char *origin;
    char *template_dir;
    char access_token[SANDBOX_TOKEN_SIZE];
    char traffic_token[SANDBOX_TOKEN_SIZE];
    uint32_t uid_slot;
    sandbox_settings settings;
    sandbox_state state;
    bool is_parked; /* paused, though no caller asked for just that: it may be hibernated */
    int64_t created_us;
    int64_t state_since_ms;
    int64_t deadline_ms;
    int64_t timeout_s; /* the last one asked for, which a wake by traffic uses again */
    char *idempotency_key;
    char *order_digest; /* of the order that came with that key */

    pooled_template *version; /* NULL if the template version is gone */
    peer *watch;              /* open for as long as there is a supervisor */
    peer *spare;              /* a connection to it that waits for another call */
    bool holds_place;         /* counts against max_sandboxes */
    bool has_leftovers;       /* a supervisor may have died without cleaning up */
    bool was_saved;           /* this server has hibernated it with its memory */
    bool is_taken_over;       /* see sandbox_is_taken_over */
    bool wants_fresh_seeds;   /* at its next start */
    unsigned boots;           /* starts that did not wake saved memory */
    char *lost_memory;        /* see sandbox_lost_memory */
    int64_t expiry_retry_ms;
    int64_t at_work_ms;           /* see background_work.h; 0 unless a model uses it */
    int64_t hibernation_retry_ms; /* see shortage.h; by the monotonic clock */
    struct usage_history *usage;
    meter_marks marks;
    struct stay *stay;                   /* NULL on one machine: see cluster/stay.h */
    STAILQ_HEAD(, operation) operations; /* the first is under way */
    bool running_operations;
};

struct scope {
    registry *registry;
    team *team;
    LIST_HEAD(, sandbox) sandboxes; /* also those that are not in the registry yet, or any more */
    int64_t other_disk_mb;          /* of its snapshots, volumes and uploads */
    int64_t measured_disk_bytes;
    int64_t next_disk_measurement_ms; /* by the monotonic clock */
    struct turns *start_turns;
    /* In a cluster. */
    struct seats *seats;
    int64_t used_elsewhere[QUOTA_COUNT];
    int64_t elsewhere_until_ms; /* by the monotonic clock */
};

struct registry {
    uv_loop_t *loop;
    const registry_config *config;
    store *store;
    struct node *node; /* NULL on one machine */
    team_list *teams;
    key_list *keys;
    audit *audit;
    ledger *ledger;
    uv_timer_t meter_timer;
    uint64_t meter_rounds;
    void *scopes_by_team; /* a tsearch tree */
    template_pool *templates;
    char node_id[SANDBOX_NODE_ID_LEN + 1];
    char seal_key[SANDBOX_TOKEN_SIZE];           /* see memory_archive.h */
    TAILQ_HEAD(sandbox_list, sandbox) sandboxes; /* newest first */
    void *sandboxes_by_id;                       /* a tsearch tree */
    uint64_t removal_count;
    TAILQ_HEAD(, snapshot) snapshots; /* newest first */
    TAILQ_HEAD(, volume) volumes;     /* by name */
    struct vault *vault;
    json_t *secrets;   /* records by id, oldest first */
    json_t *authority; /* {"pem"}, or NULL until a header rule needs one */
    int64_t last_created_us;
    bool slot_taken[IDENTITY_SLOT_COUNT];
    registry_counts counts;
    uv_timer_t expiry_timer;
    int64_t next_expiry_ms; /* what the timer is set for; 0 if it is not */
    uv_timer_t shortage_timer;
    STAILQ_HEAD(, operation) waiting; /* for a place */
    uint32_t waiting_count;
    uint32_t making_way; /* parked sandboxes that are being hibernated */
    uint32_t made_way;   /* those that have been, since a waiting sandbox last got its place */
};

/* With one reference, and nothing set but its owner, id and folder. */
sandbox *sandbox_new(scope *owner, const char *id);

static inline isolation *sandbox_isolation(const sandbox *s)
{
    return s->registry->config->isolation;
}

static inline isolation_place sandbox_place(const sandbox *s)
{
    return (isolation_place){s->dir, s->uid_slot};
}

/* The one place where a state changes. Nothing follows SANDBOX_KILLED. */
void sandbox_set_state(sandbox *s, sandbox_state state);

/* Adds to its owner's audit record something that no key did. detail may be NULL. */
void sandbox_audit(const sandbox *s, const char *action, const char *detail);

/* Sets the deadline timeout_s from now. */
void sandbox_set_timeout(sandbox *s, int64_t timeout_s);

/* Makes a sandbox findable, or no longer so. The registry holds a reference meanwhile. */
void registry_add(sandbox *s);
void registry_remove(sandbox *s);

/* For a sandbox or a volume. */
const char *registry_new_id(const registry *r, char id[SANDBOX_ID_SIZE]);

/* The time now, but later than any that this gave before, so that it orders lists. */
int64_t registry_creation_time_us(registry *r);
