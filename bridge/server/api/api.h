/* The HTTP API: rows of routes, and the one dispatcher that enforces what a row declares.
 *
 * A surface is a file with a table of rows and an API_SURFACE line. By the time that a handler
 * runs, the caller is authorised, the sandbox is found and awake, and the body is read. The
 * handler must finish request->http (see server/http/http.h); the api_request lives until
 * it has. */
#pragma once

#include "server/http/http.h"
#include "server/sandboxes/scope.h"
#include "server/teams/turns.h"

typedef struct api_surface api_surface;
struct destination;

/* What every handler shares. */
typedef struct {
    uv_loop_t *loop;
    registry *registry;    /* for auth.c alone: handlers have request->scope */
    struct router *router; /* NULL on one machine */
    team_list *teams;
    key_list *keys;
    audit *audit;
    ledger *ledger;
    const char *key;                    /* the operator's */
    const char *url;                    /* where this machine reaches the server */
    const char *domain;                 /* a sandbox's ports are at PORT-ID.domain */
    bool domain_is_local;               /* the operator gave none, so it is under localhost */
    const char *const *allowed_origins; /* NULL-terminated, or NULL */
    uint64_t replies_by_class[6];       /* by the status's first digit; 0 for no reply */
    unsigned archive_streams;           /* exports and imports under way */
    struct mcp_pending *mcp_calls;      /* tool calls under way, for a cancellation to find */
    struct viewer *viewers;             /* of desktops */
    struct build_list *builds;          /* of templates */
    json_t *kernel_homes;               /* the gateway's: sandbox ids by context id, as last seen */
    turns *search_turns;                /* see admission.h */
    unsigned awaited_searches;
    span console_libraries; /* see console.h */
} api;

/* A key opens every level, for what its team sees. It comes as X-API-Key, or as a Bearer or token
 * Authorization. */
typedef enum {
    ACCESS_API_KEY = 0,
    ACCESS_OPERATOR,        /* the operator's key alone */
    ACCESS_KEY_OR_TOKEN,    /* or a sandbox's access token alone, which sets request->sandbox */
    ACCESS_GATEWAY,         /* the key, which may also be ?token= */
    ACCESS_SANDBOX,         /* E2b-Sandbox-Id, and that sandbox's X-Access-Token */
    ACCESS_SANDBOX_TRAFFIC, /* the same, or its E2B-Traffic-Access-Token */
    ACCESS_SANDBOX_SIGNED,  /* as ACCESS_SANDBOX, or a URL signed to read (GET) or write ?path= */
    ACCESS_SANDBOX_SOCKET, /* or the access token of "{sandbox}", as the sub-protocol token.TOKEN */
    ACCESS_VOLUME,         /* the token of "{volume}", as a Bearer Authorization */
    ACCESS_PUBLIC,
} api_access;

typedef enum {
    BODY_JSON = 0, /* request->body; an empty body is {} */
    BODY_BYTES,    /* request->bytes */
    BODY_STREAM,   /* left unread, for the handler; also for an upgrade */
} api_body;

typedef struct api_route api_route;

typedef struct api_request {
    api *api;
    http_request *http;
    const api_surface *surface;
    const api_route *route;
    /* Both NULL at ACCESS_PUBLIC. */
    const team_key *key; /* the caller's, or the one that was given its token */
    scope *scope;        /* all that the caller may see */
    /* Held for the request. At the sandbox levels it is the one that the headers name: 502 if it is
     * gone or will not wake. For a pattern with "{sandbox}" it is that one, as it is: 404. */
    sandbox *sandbox;
    json_t *body;
    span bytes;
    /* For the handler. release_state, if set, runs on a turn after the request is finished. */
    void *state;
    void (*release_state)(void *state);
    /* The dispatcher's. */
    team_activity *admitted_to; /* NULL for the operator */
    turn turn;
    void (*after_wake)(struct api_request *request);
    bool has_sought_token, is_routed; /* in a cluster */
    bool is_audited;
    bool reads_history;
} api_request;

struct api_route {
    const char *method;
    const char *pattern; /* see http_match; of two that fit, the one with fewer "{}" wins */
    void (*handler)(api_request *request);
    api_access access;
    api_body body;
    size_t max_body;    /* 0 means API_DEFAULT_MAX_BODY */
    bool takes_sleeper; /* at the sandbox levels: hand it over unwoken, in whatever state */
    const void *detail; /* for a handler that serves several rows */
};

enum { API_DEFAULT_MAX_BODY = 64 * 1024 };

struct api_surface {
    const api_route *routes;
    size_t count;
    /* Finishes a request with an error in the surface's own shape. NULL gives E2B's. */
    void (*refuse)(http_request *http, int status, const error *why);
    /* Optional, for a cluster: adds what only the surface can tell from a request's body. */
    void (*locate)(const api_request *request, struct destination *to);
};

/* Adds a table to the API: API_SURFACE(routes); or API_SURFACE(routes, .refuse = refuse); */
#define API_SURFACE(table, ...)                                                                    \
    static const api_surface table##_surface = {                                                   \
        .routes = (table), .count = ARRAY_LEN(table), __VA_ARGS__};                                \
    static const api_surface *const table##_entry                                                  \
        __attribute__((used, retain, section("api_surfaces"))) = &table##_surface

/* The HTTP status for an error: 400, 401, 403, 404, 409, 413, 429, 500, 501 to 504, or 507. */
int api_status(const error *err);

/* Each finishes the request, in its surface's shape. */
void api_fail(api_request *request, const error *err);
void api_refuse(api_request *request, error_code code, const char *format, ...) PRINTF_LIKE(3);

/* Finishes the request with value, which it consumes. */
void api_reply(api_request *request, int status, json_t *value);

/* The same with status 200, and fractions written short: 8.43, not 8.4299999999999997. */
void api_reply_figures(api_request *request, json_t *value);

/* A sandbox_done whose data is the request: replies 204, or with the error. */
void api_reply_when_done(void *request, json_t *result, const error *err);

/* Goes on with `then` once request->sandbox is ready, or finishes the request with the error. */
void api_wake(api_request *request, void (*then)(api_request *request));

/* For a route that wakes nothing. False if the request has been refused. */
bool api_require_running(api_request *request);

/* Each sets request->state, and has it released. The first consumes value. */
void api_keep_json(api_request *request, json_t *value);
void api_keep_new_buffer(api_request *request);

/* A token for the caller, as a new string, made from a sandbox's or a volume's secret. It works for
 * as long as the caller's key does. Never hand out the secret itself. */
json_t *api_token(const api_request *request, const char *secret);

/* The scheme and host by which the caller reached the bridge, for links. The caller frees it. */
char *api_base_url(const api_request *request);

/* Adds the request to the audit record, for a sandbox that its route does not name. It may be
 * called more than once, and just after the reply. s and detail may be NULL. */
void api_audit(api_request *request, const sandbox *s, const char *detail);

/* ERR_UNSUPPORTED, naming the field, if object has one that is neither in the NULL-terminated list
 * nor empty (null, "", [] or {}). */
MUST_CHECK bool api_check_fields(const json_t *object, const char *const *known, error *err);

/* An optional whole number in the query; absent leaves *out alone. */
MUST_CHECK bool api_query_integer(const api_request *request, const char *name, int64_t min,
                                  int64_t max, int64_t *out, error *err);

/* The same for `true` or `false`. */
MUST_CHECK bool api_query_bool(const api_request *request, const char *name, bool *out, error *err);
