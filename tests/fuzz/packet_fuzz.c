/* Whatever a frame holds, it passes only to find a neighbour, or plainly to an open range, and its
 * refusal is a frame that goes back to the sandbox. No packet is sent. */
#include "network/answer.h"
#include "network/firewall.h"

#include <assert.h>

enum { TYPE_AT = 12, IP_AT = 14, FRAGMENT_AT = 20, SOURCE_AT = 26, DESTINATION_AT = 30 };
enum { NEXT_HEADER_AT = 20, DESTINATION6_AT = 38, ICMP6_AT = 54 };

static void check_passed_ipv6(const uint8_t *frame)
{
    if (frame[NEXT_HEADER_AT] == IPPROTO_ICMPV6) {
        assert(frame[ICMP6_AT] == 135 || frame[ICMP6_AT] == 136);
        return;
    }
    assert(frame[NEXT_HEADER_AT] == IPPROTO_TCP || frame[NEXT_HEADER_AT] == IPPROTO_UDP);
    assert(frame[DESTINATION6_AT] == 0xFD);
    assert(memcmp(frame + DESTINATION6_AT, "\xFD\xCB\0\0\0\0\0\x02", 8) != 0);
}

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
    static network_report report;
    static firewall f = {.report = &report};
    if (!f.policy) {
        AUTO_JSON json_t *ranges = json_pack("[ss]", "10.0.0.0/8", "fd00::/8");
        AUTO_JSON json_t *source =
            json_pack("{sO sO sb}", "opened", ranges, "allow", ranges, "internet", false);
        firewall_init(&f);
        assert(firewall_set_policy(&f, source, NULL));
    }
    packet p = packet_parse((span){(const char *)data, size});
    assert(p.frame.len <= size);
    firewall_action action = firewall_judge_outbound(&f, &p);
    assert(action != FIREWALL_RELAY);
    if (action == FIREWALL_PASS && memcmp(data + TYPE_AT, "\x86\xDD", 2) == 0)
        check_passed_ipv6(data);
    else if (action == FIREWALL_PASS)
        check_passed(data);
    AUTO_BUFFER buffer refusal = {0};
    if (action == FIREWALL_REFUSE)
        answer_refuse(&p, &refusal);
    assert(refusal.len == 0 ||
           packet_parse(buffer_span(&refusal)).destination.address == p.source.address);
    return 0;
}
