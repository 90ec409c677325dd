#include "command/server_options.h"

#include "templates/template.h"

#define STATE_DIR_OPTION                                                                           \
    {                                                                                              \
        "state-dir", "DIR",                                                                        \
            .help = "where sandboxes are kept [$CELLBRIDGE_STATE_DIR; else /var/lib/cellbridge "   \
                    "for root, else ~/.local/state/cellbridge]"                                    \
    }

const cli_option serve_options[] = {
    {"listen", "ADDRESS",
     .help = "the address and port; port 0 picks one [" SERVE_DEFAULT_ADDRESS "]"},
    STATE_DIR_OPTION,
    {"max-sandboxes", "N",
     .help = "how many may be running or paused at once [one for each 8 MiB of memory]"},
    {"default-cpu-count", "N", .help = "processors for a sandbox [the host's, up to 4]"},
    {"default-memory-mb", "N", .help = "memory for a sandbox [half the host's, up to 4096]"},
    {"default-disk-mb", "N", .help = "disk for a sandbox [10240]"},
    {"max-processes", "N", .help = "processes and threads in a sandbox [2048]"},
    {"isolation", "KIND", .help = "allow only this kind: namespaces or gvisor [both]"},
    {"gvisor-platform", "NAME", .help = "how gVisor runs code: systrap, kvm or ptrace [systrap]"},
    {"open-network", "CIDR", .help = "let sandboxes reach this private range", .repeats = true},
    {"upstream-proxy", "URL",
     .help = "send sandboxes' traffic through this http, https or socks5 proxy "
             "[$CELLBRIDGE_UPSTREAM_PROXY]"},
    {"no-network", .help = "give sandboxes no outbound network"},
    {"allow-mount", "DIR", .help = "let callers mount this folder, and those beneath it",
     .repeats = true},
    {"domain", "NAME", .help = "a sandbox's ports are at PORT-ID.NAME [sandbox.localhost:PORT]"},
    {"allow-origin", "URL", .help = "accept requests from web pages at this origin",
     .repeats = true},
    {"preload", "TEMPLATE", .help = "warm this template up at once, or none [" TEMPLATE_DEFAULT "]",
     .repeats = true},
    {"zygote-idle", "SECONDS", .help = "end the zygote of a template unused for this long [300]"},
    {"audit-days", "N", .help = "how long the audit record is kept [90]"},
    {"node-address", "ADDRESS", .help = "be a node of a cluster, which the others reach here"},
    {"node-listen", "ADDRESS", .help = "where a node listens for the others [its address]"},
    {"lease-seconds", "N", .help = "how long a silent node keeps its sandboxes [60]"},
    {"store-seconds", "N", .help = "how often a node stores a running sandbox [180]"},
    {"drain-seconds", "N", .help = "how long a node may take to hand over its sandboxes [120]"},
    {"cache-seconds", "N", .help = "how long a node keeps a hibernated sandbox's files [600]"},
    {"no-zygote", .help = "start every kernel cold, sharing no memory with others"},
    {"quiet", .help = "write nothing but log lines"},
    {"list-routes", .help = "print the API's routes as JSON, and exit"},
    {0},
};

const cli_option stop_options[] = {
    STATE_DIR_OPTION,
    {"kill", .help = "delete the sandboxes and their files instead; snapshots stay"},
    {0},
};
