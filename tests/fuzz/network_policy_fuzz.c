/* No list of a caller's opens a private address, and a range that is denied is closed. */
#include "protocol/network_policy.h"

#include <assert.h>

static network_policy *policy_with(const char *key, json_t *list, bool internet)
{
    AUTO_JSON json_t *source = json_pack("{sO sb}", key, list, "internet", internet);
    return network_policy_new(source, NULL);
}

static bool is_closed(const network_policy *policy, ip_address address)
{
    return network_policy_judge(policy, (network_target){address, 80, "a.test", false}) ==
           NETWORK_CLOSED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *list = json_array();
    uint32_t address;
    if (size < sizeof address)
        return 0;
    memcpy(&address, data, sizeof address);
    for (span rest = span_after((span){(const char *)data, size}, sizeof address); rest.len;) {
        const char *comma = memchr(rest.data, ',', rest.len);
        span entry = span_head(rest, comma ? (size_t)(comma - rest.data) : rest.len);
        json_array_append_new(list, json_from_text(entry));
        rest = span_after(rest, entry.len + 1);
    }
    network_policy *allowing = policy_with("allow", list, false);
    network_policy *denying = policy_with("deny", list, true);
    if (allowing && denying) {
        assert(is_closed(allowing, IP_V4(0x0A000000 | address >> 8)));
        assert(is_closed(allowing, (ip_address)(0xFD000000 | address >> 8) << 96));
        assert(is_closed(allowing, IP_V4(address)) || is_closed(denying, IP_V4(address)));
        assert(is_closed(allowing, (ip_address)address << 96) ||
               is_closed(denying, (ip_address)address << 96));
    }
    network_policy_free(allowing);
    network_policy_free(denying);
    return 0;
}
