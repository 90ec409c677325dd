/* `cellbridge serve`. The server has no orderly shutdown of its own: it is built to be killed at
 * any moment, so a signal only makes it exit, and its sandboxes go on. A node of a cluster first
 * hands them to the others. */
#include "base/alloc.h"
#include "base/log.h"
#include "base/process.h"
#include "command/server_options.h"
#include "protocol/network_policy.h"
#include "server/api/cluster/router.h"
#include "server/api/console.h"
#include "server/api/control/options.h"
#include "server/api/control/passage.h"
#include "server/api/dispatch.h"
#include "server/builds/build.h"
#include "server/node_options.h"
#include "server/sandboxes/vault.h"
#include "server/state_dir.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>

typedef struct {
    state_dir state;
    registry_config config;
    uint32_t audit_days;
    cluster_options node;
    http_server *http;
    api api;
    uv_signal_t signals[2];
    uv_poll_t monitor;
} server;

static bool read_count(const cli_args *args, const char *name, int64_t min, uint32_t *out,
                       error *err)
{
    int64_t value = 0;
    bool ok = cli_integer(args, name, min, INT32_MAX, &value, err);
    *out = (uint32_t)value;
    return ok;
}

/* For a credential, which the processes that this one starts must not inherit. NULL if empty. */
static char *take_variable(const char *name)
{
    const char *value = getenv(name);
    char *copy = value && *value ? xstrdup(value) : NULL;
    unsetenv(name);
    return copy;
}

static bool read_network(const cli_args *args, registry_config *config, error *err)
{
    config->secrets_key = take_variable(VAULT_KEY_VARIABLE);
    AUTO_FREE char *inherited = take_variable("CELLBRIDGE_UPSTREAM_PROXY");
    const char *proxy = cli_value(args, "upstream-proxy") ?: inherited;
    if (proxy && !(config->upstream_proxy = passage_read_proxy_url(proxy, err)))
        return error_wrap(err, "the upstream proxy");
    config->no_network = cli_flag(args, "no-network");
    config->opened_ranges = json_array();
    for (const char *const *range = cli_values(args, "open-network"); *range; range++)
        json_array_append_new(config->opened_ranges, json_from_text(span_of(*range)));
    if (config->no_network && json_array_size(config->opened_ranges) > 0)
        return error_set(err, ERR_INVALID, "give --no-network or --open-network, not both");
    AUTO_JSON json_t *policy = json_pack("{sO}", "opened", config->opened_ranges);
    return network_policy_check(policy, err) || error_wrap(err, "--open-network");
}

static bool read_isolation(const cli_args *args, registry_config *config, error *err)
{
    isolation_kind kind;
    config->only_isolation = cli_value(args, "isolation");
    config->gvisor_platform = cli_value(args, "gvisor-platform");
    return (!config->only_isolation || isolation_kind_parse(config->only_isolation, &kind, err)) &&
           (!config->gvisor_platform || isolation_check_platform(config->gvisor_platform, err));
}

static bool allows_only_gvisor(const registry_config *config)
{
    return config->only_isolation &&
           strcmp(config->only_isolation, isolation_kind_name(ISOLATION_GVISOR)) == 0;
}

static bool read_config(const cli_args *args, registry_config *config, error *err)
{
    sandbox_limits *limits = &config->default_limits;
    return read_count(args, "max-sandboxes", 1, &config->max_sandboxes, err) &&
           read_count(args, "default-cpu-count", 1, &limits->cpu_count, err) &&
           read_count(args, "default-memory-mb", OPTIONS_MIN_MEMORY_MB, &limits->memory_mb, err) &&
           read_count(args, "default-disk-mb", 1, &limits->disk_mb, err) &&
           read_count(args, "max-processes", 16, &limits->max_processes, err) &&
           read_count(args, "zygote-idle", 1, &config->zygote_idle_s, err) &&
           read_network(args, config, err) && read_isolation(args, config, err);
}

/* A log that nobody reads must not stop the server, so a full pipe loses lines instead. The pipe is
 * opened anew, because the flag would otherwise reach whoever shares it. */
static void never_wait_for_log(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0 || !S_ISFIFO(status.st_mode))
        return;
    AUTO_FD int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (own >= 0)
        dup2(own, STDERR_FILENO);
}

static void prepare_process(void)
{
    never_wait_for_log();
    signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    /* So that a few long copies or removals do not hold up the short jobs of a creation. */
    setenv("UV_THREADPOOL_SIZE", "16", 0);
    mallopt(M_ARENA_MAX, 2);
}

static void on_drained(void *data, bool is_whole)
{
    const server *s = data;
    state_dir_publish_url(&s->state, NULL, NULL);
    if (is_whole)
        log_info("server_stopped", "cause", "it has drained");
    else
        log_error("drain_cut_short", "advice", "what is left comes back from its last copy");
    _exit(is_whole ? CLI_OK : CLI_FAILED);
}

static void on_signal(uv_signal_t *handle, int number)
{
    server *s = handle->data;
    if (s->api.router) {
        router_drain(s->api.router, on_drained, s);
        return;
    }
    state_dir_publish_url(&s->state, NULL, NULL);
    log_info("server_stopped", "signal", sigabbrev_np(number));
    exit(CLI_OK);
}

static void watch_signals(server *s)
{
    static const int numbers[ARRAY_LEN(s->signals)] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        uv_signal_init(s->api.loop, &s->signals[i]);
        s->signals[i].data = s;
        uv_signal_start(&s->signals[i], on_signal, numbers[i]);
    }
}

static bool start_http(server *s, const cli_args *args, listener bound, error *err)
{
    api *a = &s->api;
    s->http = http_server_new(a->loop, bound, dispatch_request, a, err);
    if (!s->http)
        return false;
    const char *domain = cli_value(args, "domain");
    a->url = http_server_url(s->http);
    a->domain = domain ?: xasprintf("sandbox.localhost:%u", http_server_port(s->http));
    a->domain_is_local = !domain && !s->node.address;
    a->kernel_homes = json_object();
    a->allowed_origins = cli_values(args, "allow-origin");
    return true;
}

/* Without its monitor a server can start nothing. A new one takes over from it. */
static void on_monitor_lost(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    const server *s = poll->data;
    state_dir_publish_url(&s->state, NULL, NULL);
    log_error("monitor_lost");
    _exit(CLI_FAILED);
}

static void on_key_ended(void *http, const team_key *k)
{
    http_server_drop_tagged(http, k);
}

static bool open_registry(server *s, error *err)
{
    api *a = &s->api;
    if (!(a->registry = registry_open(a->loop, &s->config, err)))
        return false;
    a->teams = registry_teams(a->registry);
    a->keys = registry_keys(a->registry);
    a->audit = registry_audit(a->registry);
    a->ledger = registry_ledger(a->registry);
    key_list_watch(a->keys, on_key_ended, s->http);
    audit_keep_for(a->audit, s->audit_days ?: AUDIT_DEFAULT_DAYS);
    return true;
}

/* Sealed secrets are opened on every node, so their key is the cluster's unless one is given. */
static bool join_cluster(server *s, const cli_args *args, listener *for_nodes, error *err)
{
    registry_config *config = &s->config;
    s->node.audit_days = s->audit_days ?: AUDIT_DEFAULT_DAYS;
    if (!listener_open(for_nodes, cli_value(args, "node-listen") ?: s->node.address, err) ||
        !(config->cluster = cluster_open(&s->node, s->state.fd, err)))
        return false;
    config->secrets_key = config->secrets_key ?: cluster_key(config->cluster);
    return true;
}

/* The port may be one that only root can bind. The loop comes after the system-call filter, or
 * libuv would set up an io_uring that it then cannot use. */
static bool start(server *s, const cli_args *args, error *err)
{
    pid_t holder;
    prepare_process();
    if (!state_dir_open(&s->state, args, true, err) || !state_dir_lock(&s->state, &holder, err) ||
        !(s->api.key = state_dir_api_key(&s->state, err)))
        return false;
    unsetenv("CELLBRIDGE_API_KEY");
    state_dir_publish_url(&s->state, NULL, NULL);
    registry_config *config = &s->config;
    config->state_dir = s->state.path;
    config->owner = geteuid();
    host_prepare(&config->host);
    s->api.console_libraries = console_map_libraries();
    bool with_zygotes = !cli_flag(args, "no-zygote") && !allows_only_gvisor(config);
    listener bound, for_nodes = {.fd = -1};
    if (!node_options_check_folder(&s->node, &s->state, err) ||
        (s->node.address && !join_cluster(s, args, &for_nodes, err)) ||
        !listener_open(&bound, cli_value(args, "listen") ?: SERVE_DEFAULT_ADDRESS, err) ||
        !(config->isolation =
              isolation_open(s->state.path, with_zygotes, cli_values(args, "allow-mount"), err)) ||
        !state_dir_reopen(&s->state, err))
        return false;
    s->api.loop = uv_default_loop();
    watch_signals(s);
    uv_poll_init(s->api.loop, &s->monitor, isolation_lifeline(config->isolation));
    s->monitor.data = s;
    uv_poll_start(&s->monitor, UV_DISCONNECT, on_monitor_lost);
    cluster *c = config->cluster;
    return start_http(s, args, bound, err) && (!c || cluster_start(c, s->api.loop, err)) &&
           open_registry(s, err) &&
           (!c || (s->api.router = router_new(&s->api, c, s->http, for_nodes, err)));
}

static void preload(registry *r, const char *const *names)
{
    static const char *const usual[] = {TEMPLATE_DEFAULT, NULL};
    for (names = *names ? names : usual; *names; names++) {
        error err;
        if (strcmp(*names, "none") != 0 && !registry_preload(r, *names, &err))
            log_warning("template_not_preloaded", "template", *names, "cause", err.message);
    }
}

static void warn_of_lack(const char *sentence)
{
    log_warning("host_lacks", "advice", sentence);
}

/* It names the file that holds the key, since standard output often ends up in a log. */
static void print_banner(const server *s)
{
    const char *url = s->api.url;
    printf("cellbridge is listening on %s; its console is at %s/console\n\n"
           "Clients on this machine find it by themselves. For E2B's SDKs:\n\n"
           "  export E2B_API_URL=%s E2B_SANDBOX_URL=%s\n"
           "  export E2B_VOLUME_API_URL=%s\n"
           "  export E2B_API_KEY=$(cat '%s/api-key')\n\n"
           "Sandboxes go on when this process ends; `cellbridge stop` ends everything.\n",
           url, url, url, url, url, s->state.path);
    fflush(stdout);
}

static int serve(const cli_args *args, error *err)
{
    /* Static, for it lasts until the process exits. */
    static server s;
    if (cli_flag(args, "list-routes")) {
        AUTO_JSON json_t *routes = dispatch_list_routes();
        cli_print_json(routes);
        return CLI_OK;
    }
    if (!read_config(args, &s.config, err) || !node_options_read(args, &s.node, err) ||
        !read_count(args, "audit-days", 1, &s.audit_days, err))
        return CLI_USAGE;
    if (!start(&s, args, err))
        return CLI_FAILED;
    preload(s.api.registry, cli_values(args, "preload"));
    s.api.builds = build_list_new(s.api.loop, registry_owner_of(s.api.registry, NULL, NULL));
    registry_enforce_limits(s.api.registry);
    host_explain(&s.config.host, warn_of_lack);
    /* A full disk must not keep the server from starting, for it takes the server to free it. */
    error why;
    if (!state_dir_publish_url(&s.state, s.api.url, &why))
        log_warning("url_not_written", "cause", why.message);
    log_info("server_started", "version", CELLBRIDGE_VERSION, "url", s.api.url, "state_dir",
             s.state.path);
    if (!cli_flag(args, "quiet") && !s.node.address)
        print_banner(&s);
    uv_run(s.api.loop, UV_RUN_DEFAULT);
    return CLI_OK;
}

CLI_COMMAND(serve_command, .name = "serve", .summary = "See `cellbridge serve --help`",
            .options = serve_options, .run = serve);
