/* cellbridge-network: one sandbox's firewall and its way out. See protocol/network.h. */
#include "base/log.h"
#include "ipc/frame.h"
#include "network/confinement.h"
#include "network/nat.h"
#include "network/route.h"

#include <signal.h>
#include <stdio.h>

static bool receive_policy(firewall *f, error *err)
{
    AUTO_JSON json_t *source =
        frame_receive_json(NETWORK_CONTROL_FD, NETWORK_MAX_FRAME_LEN, NULL, err);
    network_policy_free(f->policy);
    f->policy = source ? network_policy_new(source, err) : NULL;
    return f->policy != NULL;
}

static void serve(error *err)
{
    static firewall f;
    f.routes = route_open(err);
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
    error err = {0};
    serve(&err);
    /* The end of the control stream is no fault. */
    if (err.code != ERR_UNAVAILABLE)
        log_error("network_failed", "cause", err.message);
    frame_send_error(NETWORK_CONTROL_FD, &err);
    return 1;
}
