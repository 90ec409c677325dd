#include "server/node_options.h"

#include <string.h>
#include <unistd.h>

enum { DAY_S = 24 * 3600 };

/* Other nodes dial it, so it cannot be "any address" or "any port". */
static bool check_address(const char *address, error *err)
{
    const char *port = strrchr(address, ':');
    return (port && strcmp(port, ":0") != 0 &&
            address[strspn(address, "0123456789abcdefABCDEF.:[]")] == '\0' &&
            !span_starts_with(span_of(address), "0.0.0.0:") &&
            !span_starts_with(span_of(address), "[::]")) ||
           error_set(err, ERR_INVALID,
                     "--node-address must be the IPV4:PORT or [IPV6]:PORT at which other nodes "
                     "reach this one");
}

bool node_options_read(const cli_args *args, cluster_options *options, error *err)
{
    const struct {
        const char *name;
        int64_t least, usual;
        uint32_t *out;
    } periods[] = {
        {"lease-seconds", 4, 60, &options->lease_s},
        {"store-seconds", 1, 180, &options->store_s},
        {"drain-seconds", 4, 120, &options->drain_s},
        {"cache-seconds", 0, 600, &options->cache_s},
    };
    options->address = cli_value(args, "node-address");
    for (size_t i = 0; i < ARRAY_LEN(periods); i++) {
        int64_t seconds = periods[i].usual;
        if (!cli_integer(args, periods[i].name, periods[i].least, DAY_S, &seconds, err))
            return false;
        if (!options->address && cli_value(args, periods[i].name))
            return error_set(err, ERR_INVALID, "--%s needs --node-address", periods[i].name);
        *periods[i].out = (uint32_t)seconds;
    }
    if (!options->address)
        return !cli_value(args, "node-listen") ||
               error_set(err, ERR_INVALID, "--node-listen needs --node-address");
    return check_address(options->address, err) &&
           (*(getenv("CELLBRIDGE_API_KEY") ?: "") ||
            error_set(err, ERR_INVALID, "set CELLBRIDGE_API_KEY, to the same key on every node"));
}

bool node_options_is_node(const state_dir *state)
{
    return faccessat(state->fd, CLUSTER_NODE_FILE, F_OK, 0) == 0;
}

bool node_options_check_folder(const cluster_options *options, const state_dir *state, error *err)
{
    if (!options->address)
        return !node_options_is_node(state) ||
               error_set(err, ERR_CONFLICT,
                         "%s belongs to a node of a cluster: give --node-address", state->path);
    return faccessat(state->fd, STORE_FILE, F_OK, 0) < 0 ||
           error_set(err, ERR_CONFLICT,
                     "%s is a single machine's. Give the node a new folder, and move what this one "
                     "holds with `cellbridge backup` and `cellbridge restore`",
                     state->path);
}
