#include "sandbox/isolation/network_policy.h"

#include "base/alloc.h"

#include <arpa/inet.h>
#include <ctype.h>

enum { MAX_ENTRIES = 4096 };

typedef struct {
    int family;
    unsigned char bytes[16];
    unsigned prefix_len;
} address_range;

/* All that is not the public internet: this host, private and shared space, link-local with the
 * cloud metadata services in it, multicast, and IPv6 forms that embed an IPv4 address.
 * 168.63.129.16 is Azure's host agent. */
static const char closed_ranges[] =
    "ip daddr { 0.0.0.0/8, 10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8, 168.63.129.16, 169.254.0.0/16, "
    "172.16.0.0/12, 192.0.0.0/24, 192.168.0.0/16, 198.18.0.0/15, 224.0.0.0/3 } goto refuse\n"
    "ip6 daddr != 2000::/3 goto refuse\n"
    "ip6 daddr { 2001::/32, 2002::/16 } goto refuse\n";

static bool looks_like_domain(const char *text)
{
    const char *dot = strrchr(text, '.');
    return dot && isalpha((unsigned char)dot[1]) && !strchr(text, '/');
}

static bool parse_range(const char *text, address_range *range, error *err)
{
    size_t address_len = strcspn(text, "/");
    AUTO_FREE char *address = xstrndup(text, address_len);
    range->family = strchr(address, ':') ? AF_INET6 : AF_INET;
    unsigned bits = range->family == AF_INET6 ? 128 : 32;
    const char *digits = text[address_len] ? text + address_len + 1 : NULL;
    char *end = NULL;
    unsigned long prefix_len = digits ? strtoul(digits, &end, 10) : bits;
    if (inet_pton(range->family, address, range->bytes) != 1 || prefix_len > bits ||
        (digits && (!isdigit((unsigned char)*digits) || *end))) {
        if (looks_like_domain(text))
            return error_set(err, ERR_UNSUPPORTED,
                             "'%s' is a domain name; give addresses or CIDR ranges", text);
        return error_set(err, ERR_INVALID, "'%s' is not an address or a CIDR range", text);
    }
    range->prefix_len = (unsigned)prefix_len;
    for (unsigned bit = range->prefix_len; bit < bits; bit++)
        range->bytes[bit / 8] &= (unsigned char)~(0x80U >> (bit % 8));
    return true;
}

/* Addresses reach the script only as inet_ntop writes them, never as they were typed. */
static bool add_rules(buffer *script, const json_t *list, const char *verdict, error *err)
{
    if (json_array_size(list) > MAX_ENTRIES)
        return error_set(err, ERR_TOO_LARGE, "a network list holds at most %d entries",
                         MAX_ENTRIES);
    for (size_t i = 0; i < json_array_size(list); i++) {
        address_range range;
        char text[INET6_ADDRSTRLEN];
        if (!parse_range(json_string_value(json_array_get(list, i)), &range, err))
            return false;
        buffer_printf(script, "%s daddr %s/%u %s\n", range.family == AF_INET6 ? "ip6" : "ip",
                      inet_ntop(range.family, range.bytes, text, sizeof text), range.prefix_len,
                      verdict);
    }
    return true;
}

bool network_policy_opens_loopback(const json_t *policy)
{
    const json_t *opened = json_object_get(policy, "opened");
    for (size_t i = 0; i < json_array_size(opened); i++) {
        const char *text = json_string_value(json_array_get(opened, i));
        address_range range;
        if (text && parse_range(text, &range, NULL) && range.family == AF_INET &&
            range.bytes[0] == 127)
            return true;
    }
    return false;
}

/* The operator's chain comes first and passes on to the caller's, which so can only narrow it. */
static bool add_operator_chain(const json_t *policy, const json_t *host_addresses, buffer *script,
                               error *err)
{
    json_t *opened = NULL;
    if (!json_field_string_list(policy, "opened", &opened, err))
        return false;
    buffer_add_text(script, "chain output {\n"
                            "type filter hook output priority 0; policy drop;\n"
                            "oifname \"lo\" accept\n"
                            "ip daddr " NETWORK_DNS_ADDRESS
                            " meta l4proto { tcp, udp } th dport 53 goto caller\n");
    if (network_policy_opens_loopback(policy))
        buffer_add_text(script, "ip daddr " NETWORK_HOST_ADDRESS " goto caller\n");
    /* slirp4netns turns every other address of its own network into the host's loopback. */
    buffer_add_text(script, "ip daddr { 0.0.0.0/8, 10.0.2.0/24 } goto refuse\n");
    if (!add_rules(script, opened, "goto caller", err) ||
        !add_rules(script, host_addresses, "goto refuse", err))
        return false;
    buffer_add_text(script, closed_ranges);
    buffer_add_text(script, "goto caller\n}\n");
    return true;
}

static bool add_caller_chain(const json_t *policy, buffer *script, error *err)
{
    bool internet = true;
    json_t *allow = NULL;
    json_t *deny = NULL;
    buffer_add_text(script, "chain caller {\n");
    if (!json_field_bool(policy, "internet", &internet, err) ||
        !json_field_string_list(policy, "allow", &allow, err) ||
        !json_field_string_list(policy, "deny", &deny, err) ||
        !add_rules(script, allow, "accept", err) || !add_rules(script, deny, "goto refuse", err))
        return false;
    buffer_add_text(script, internet ? "accept\n}\n" : "goto refuse\n}\n");
    return true;
}

bool network_policy_render(const json_t *policy, const json_t *host_addresses, buffer *script,
                           error *err)
{
    /* A refusal, unlike a drop, fails the connection at once. */
    buffer_add_text(script, "flush ruleset\n"
                            "table inet cellbridge {\n"
                            "chain refuse {\n"
                            "meta l4proto tcp reject with tcp reset\n"
                            "reject\n"
                            "}\n");
    if (!add_caller_chain(policy, script, err) ||
        !add_operator_chain(policy, host_addresses, script, err))
        return false;
    buffer_add_text(script, "}\n");
    return true;
}

bool network_policy_check(const json_t *policy, error *err)
{
    AUTO_BUFFER buffer script = {0};
    return network_policy_render(policy, NULL, &script, err);
}
