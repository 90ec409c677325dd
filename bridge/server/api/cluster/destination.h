/* What a request is about, and so which node must answer it. */
#pragma once

#include "server/api/api.h"
#include "server/sandboxes/cluster/seat.h"

/* The first of these that leads somewhere holds. With none, any node will do. */
typedef struct destination {
    char sandbox_id[SANDBOX_ID_SIZE];
    const char *kernel_id;
    char *idempotency_key; /* owned; the sandbox that was made with it, if there is one */
    scope *seat_owner;
    seat_kind seat;
    bool is_new; /* it makes a sandbox */
    bool is_everywhere;

    scope *caller; /* NULL if only the head is known */
    bool races;    /* others with the same key may come at the same time */
    bool wakes;
    bool starts_cell;

    /* What the node that answers must do first. */
    bool needs_files;  /* of the sandbox, which it does not wake */
    json_t *volumes;   /* owned; as mounts */
    scope *counted;    /* count its use of its quotas */
    bool counts_all;   /* and that of all teams that it sees */
    bool reads_others; /* their usage and audit entries */
    int64_t gathers_before_ms;
} destination;

void destination_release(destination *d);
/* Sets sandbox_id if the text is a sandbox's id, and gives whether it was. It accepts NULL. */
bool destination_set_sandbox(destination *d, const char *text);

/* By a request's head alone. */
destination destination_of_head(const api *a, http_request *http);
/* By its route, its caller and its body. */
destination destination_of_request(api_request *request);
