/* cellbridge-network: one sandbox's firewall and its way out. See protocol/network.h. */
#include "base/log.h"
#include "ipc/frame.h"
#include "network/confinement.h"
#include "network/nat.h"
#include "network/route.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static bool receive_policy(firewall *f, error *err)
{
    AUTO_JSON json_t *source =
        frame_receive_json(NETWORK_CONTROL_FD, NETWORK_MAX_FRAME_LEN, NULL, err);
    return source && firewall_set_policy(f, source, err);
}

static bool map_report(firewall *f, error *err)
{
    AUTO_FD int file = NETWORK_REPORT_FD;
    f->report = mmap(NULL, sizeof *f->report, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return f->report != MAP_FAILED || error_errno(err, errno, "map the report");
}

static void serve(error *err)
{
    static firewall f;
    firewall_init(&f);
    f.routes = map_report(&f, err) ? route_open(err) : -1;
    nat *n = f.routes >= 0 ? nat_new(NETWORK_TAP_FD, &f, err) : NULL;
    bool is_well = n && confinement_enter(NAT_MAX_DESCRIPTORS, err);
    while (is_well && receive_policy(&f, err)) {
        nat_cut_closed_connections(n);
        is_well = frame_send_json(NETWORK_CONTROL_FD, FRAME_END, NULL, NULL, err) &&
                  nat_run_until(n, NETWORK_CONTROL_FD, err);
    }
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    if (isatty(STDIN_FILENO)) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    mallopt(M_ARENA_MAX, 2);
    /* With the host's search domains, names would be looked up that no list allows. */
    setenv("LOCALDOMAIN", ".", 1);
    error err = {0};
    serve(&err);
    /* The end of the control stream is no fault. */
    if (err.code != ERR_UNAVAILABLE)
        log_error("network_failed", "cause", err.message);
    frame_send_error(NETWORK_CONTROL_FD, &err);
    /* Other threads still use the libraries that exit would take apart. */
    _exit(1);
}
