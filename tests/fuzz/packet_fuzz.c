/* Whatever a frame holds, it passes only as ARP or as plain IPv4 to the one open range, and its
 * refusal is a frame that goes back to the sandbox. No packet is sent. */
#include "network/firewall.h"

#include <assert.h>

enum { TYPE_AT = 12, IP_AT = 14, FRAGMENT_AT = 20, SOURCE_AT = 26, DESTINATION_AT = 30 };

static void check_passed(const uint8_t *frame)
{
    static const uint8_t addresses[] = {10, 0, 2, 100, 10};
    if (memcmp(frame + TYPE_AT, "\x08\x06", 2) == 0)
        return;
    assert(memcmp(frame + TYPE_AT, "\x08\x00", 2) == 0 && frame[IP_AT] == 0x45);
    assert((frame[FRAGMENT_AT] & 0x3F) == 0 && frame[FRAGMENT_AT + 1] == 0);
    assert(memcmp(frame + SOURCE_AT, addresses, sizeof addresses) == 0);
    assert(memcmp(frame + DESTINATION_AT, "\x0A\x00\x02", 3) != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static firewall f = {.routes = -1};
    if (!f.policy) {
        AUTO_JSON json_t *source = json_pack("{s[s] s[s] sb}", "opened", "10.0.0.0/8", "allow",
                                             "10.0.0.0/8", "internet", false);
        f.policy = network_policy_new(source, NULL);
    }
    packet p = packet_parse((span){(const char *)data, size});
    assert(p.frame.len <= size);
    firewall_action action = firewall_judge_outbound(&f, &p);
    if (action == FIREWALL_PASS)
        check_passed(data);
    char refusal[PACKET_MAX_REFUSAL_LEN];
    size_t len = action == FIREWALL_REFUSE ? packet_write_refusal(&p, refusal) : 0;
    assert(len == 0 || packet_parse((span){refusal, len}).destination.address == NETWORK_OWN);
    return 0;
}
