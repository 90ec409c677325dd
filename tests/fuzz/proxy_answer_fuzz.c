/* Whatever a proxy answers, the handshake ends, and leaves the stream within that answer. */
#include "network/proxy.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (size < 1 || size > 16 * KIB)
        return 0;
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    assert(write(theirs, data + 1, size - 1) == (ssize_t)size - 1);
    shutdown(theirs, SHUT_WR);
    AUTO_JSON json_t *proxy = json_pack("{ss ss*}", "protocol", data[0] & 1 ? "http" : "socks5",
                                        "username", data[0] & 2 ? "me" : NULL);
    AUTO(stream_release) stream s = stream_on(ours);
    error err = {0};
    network_target target = {IP_V4(1), 443, data[0] & 4 ? "a.test" : NULL, false};
    assert(proxy_tunnel(&s, proxy, target, &err) ? size > 8 : err.code == ERR_UNAVAILABLE);
    return 0;
}
