/* GET /metrics, in Prometheus's text format. It asks nothing of any sandbox. */
#include "server/api/api.h"
#include "server/api/cluster/router.h"
#include "server/cluster/members.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/disk.h"
#include "server/sandboxes/snapshot.h"

#include <sys/resource.h>

static void declare(buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void single(buffer *out, const char *name, const char *type, const char *help, double value)
{
    declare(out, name, type, help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

static void by_state(buffer *out, const char *name, const uint64_t *values, sandbox_state last)
{
    for (sandbox_state state = SANDBOX_RUNNING; state <= last; state++)
        buffer_printf(out, "%s{state=\"%s\"} %ju\n", name, sandbox_state_name(state),
                      (uintmax_t)values[state]);
}

static void write_holdings(buffer *out, const scope *sc)
{
    uint64_t sandboxes[SANDBOX_KILLED + 1] = {0};
    for (const sandbox *s = NULL; (s = scope_next(sc, s));)
        sandboxes[sandbox_get_state(s)]++;
    declare(out, "cellbridge_sandboxes", "gauge", "Sandboxes in each state.");
    by_state(out, "cellbridge_sandboxes", sandboxes, SANDBOX_HIBERNATED);

    unsigned snapshots = 0;
    for (const snapshot *snap = NULL; (snap = snapshot_next(sc, snap));)
        snapshots++;
    single(out, "cellbridge_snapshots", "gauge", "Snapshots kept.", snapshots);
}

static void write_counts(buffer *out, const registry_counts *counts)
{
    single(out, "cellbridge_places", "gauge", "How many sandboxes may have processes at once.",
           counts->places);
    single(out, "cellbridge_places_taken", "gauge", "Sandboxes that have processes.",
           counts->places_taken);
    single(out, "cellbridge_operations", "gauge", "Changes of state under way or waiting.",
           counts->operations);
    declare(out, "cellbridge_creation_seconds", "summary", "Time taken to create sandboxes.");
    buffer_printf(out, "cellbridge_creation_seconds_sum %.6f\n", (double)counts->creation_us / 1e6);
    buffer_printf(out, "cellbridge_creation_seconds_count %ju\n", (uintmax_t)counts->created);
    declare(out, "cellbridge_state_changes_total", "counter", "Changes into each state.");
    by_state(out, "cellbridge_state_changes_total", counts->entered, SANDBOX_KILLED);
    single(out, "cellbridge_refused_as_full_total", "counter",
           "Creations and wakes refused because the host was full.",
           (double)counts->refused_as_full);
    single(out, "cellbridge_hibernated_for_shortage_total", "counter",
           "Parked sandboxes that were hibernated because the host ran short.",
           (double)counts->hibernated_for_shortage);
    single(out, "cellbridge_supervisors_lost_total", "counter",
           "Supervisors that ended without being asked to.", (double)counts->supervisors_lost);
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void write_server(buffer *out, const api *a)
{
    declare(out, "cellbridge_http_replies_total", "counter", "API replies by class of status.");
    for (size_t class = 2; class < ARRAY_LEN(a->replies_by_class); class ++)
        buffer_printf(out, "cellbridge_http_replies_total{status=\"%zuxx\"} %ju\n", class,
                      (uintmax_t)a->replies_by_class[class]);
    struct rusage used = {0};
    size_t resident = 0;
    getrusage(RUSAGE_SELF, &used);
    uv_resident_set_memory(&resident);
    single(out, "process_cpu_seconds_total", "counter", "CPU time of the server process.",
           seconds(used.ru_utime) + seconds(used.ru_stime));
    single(out, "process_resident_memory_bytes", "gauge", "Memory of the server process.",
           (double)resident);
    declare(out, "cellbridge_build_info", "gauge", "The version that is running.");
    buffer_add_text(out, "cellbridge_build_info{version=\"" CELLBRIDGE_VERSION "\"} 1\n");
}

static void write_node(buffer *out, const api *a, const cluster *c)
{
    const cluster_counts *counts = cluster_get_counts(c);
    declare(out, "cellbridge_database_queries_total", "counter", "Statements sent to PostgreSQL.");
    buffer_printf(out, "cellbridge_database_queries_total{cause=\"request\"} %ju\n",
                  (uintmax_t)counts->request_queries);
    buffer_printf(out, "cellbridge_database_queries_total{cause=\"upkeep\"} %ju\n",
                  (uintmax_t)counts->upkeep_queries);
    single(out, "cellbridge_forwarded_requests_total", "counter", "Requests passed to other nodes.",
           (double)router_count_forwarded(a->router));
    single(out, "cellbridge_bucket_sent_bytes_total", "counter", "Bytes of copies stored.",
           (double)counts->sent_bytes);
    single(out, "cellbridge_bucket_fetched_bytes_total", "counter", "Bytes of copies fetched.",
           (double)counts->fetched_bytes);
    single(out, "cellbridge_nodes", "gauge", "Nodes that have a lease.",
           (double)json_object_size(cluster_nodes(c)));
    single(out, "cellbridge_lease_seconds_left", "gauge",
           "How long this node may run sandboxes without the database.",
           (double)cluster_lease_left_ms(c) / 1e3);
    single(out, "cellbridge_oldest_copy_seconds", "gauge",
           "The most work that a sandbox would lose with this node.",
           (double)residence_oldest_copy_ms(a->registry) / 1e3);
}

static void export_metrics(api_request *request)
{
    AUTO_BUFFER buffer out = {0};
    write_holdings(&out, request->scope);
    const registry_counts *counts = scope_counts(request->scope);
    if (counts) {
        single(&out, "cellbridge_disk_free_bytes", "gauge",
               "Free space on the state folder's disk.", (double)disk_free_bytes(request->scope));
        write_counts(&out, counts);
        write_server(&out, request->api);
        if (request->api->router)
            write_node(&out, request->api, scope_config(request->scope)->cluster);
    }
    http_reply(request->http, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_span(&out));
}

static const api_route routes[] = {{"GET", "/metrics", .handler = export_metrics}};

API_SURFACE(routes);
