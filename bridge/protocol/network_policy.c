#include "protocol/network_policy.h"

#include "base/alloc.h"

#include <ctype.h>

enum { MAX_ENTRIES = 4096, DNS_PORT = 53 };

typedef struct {
    ip_address first;
    ip_address last;
} address_range;

typedef struct {
    address_range *ranges; /* in order, and apart */
    size_t count;
    json_t *domains;     /* an object by pattern; NULL for a list that takes none */
    bool names_resolver; /* by an entry of its own */
    bool names_loopback; /* by an entry within 127.0.0.0/8 */
} address_set;

/* The caller's lists, or the team's. */
typedef struct {
    address_set allow;
    address_set deny;
    bool internet;
    bool internet_is_open; /* but for some addresses, perhaps */
    bool resolver_is_open;
} lists;

struct network_policy {
    bool offline;
    address_set opened;
    address_set closed;
    lists caller;
    lists team;
};

#define IP_MAX (~(ip_address)0)
#define FIRST_AFTER_V4 (IP_V4(UINT32_MAX) + 1)
#define RANGE(first, host_bits)                                                                    \
    {                                                                                              \
        (first), (first) + (((ip_address)1 << (host_bits)) - 1)                                    \
    }
#define CIDR(a, b, c, d, prefix_len)                                                               \
    RANGE(IP_V4(a##U << 24 | (b) << 16 | (c) << 8 | (d)), 32 - (prefix_len))
#define V6(group) ((ip_address)(group) << 112)

/* All that is not the public internet: this host, private and shared space, link-local with the
 * cloud metadata services in it, and multicast. 168.63.129.16 is Azure's host agent. Of IPv6, all
 * outside 2000::/3, and Teredo and 6to4, which can lead to any IPv4 address. In order. */
static const address_range not_public[] = {
    {0, IP_V4(0) - 1},
    CIDR(0, 0, 0, 0, 8),
    CIDR(10, 0, 0, 0, 8),
    CIDR(100, 64, 0, 0, 10),
    CIDR(127, 0, 0, 0, 8),
    CIDR(168, 63, 129, 16, 32),
    CIDR(169, 254, 0, 0, 16),
    CIDR(172, 16, 0, 0, 12),
    CIDR(192, 0, 0, 0, 24),
    CIDR(192, 168, 0, 0, 16),
    CIDR(198, 18, 0, 0, 15),
    CIDR(224, 0, 0, 0, 3),
    {FIRST_AFTER_V4, V6(0x2000) - 1},
    RANGE(V6(0x2001), 128 - 32),
    RANGE(V6(0x2002), 128 - 16),
    {V6(0x4000), IP_MAX},
};

/* Linux or libslirp turns these into the host's loopback, so no opened range may include them. */
static const address_range loopback_aliases[] = {
    {0, IP_V4(0) - 1},
    CIDR(0, 0, 0, 0, 8),
    {IP_V4(NETWORK_SUBNET), IP_V4(NETWORK_SUBNET + NETWORK_SUBNET_SIZE - 1)},
    CIDR(127, 0, 0, 0, 8),
    CIDR(255, 255, 255, 255, 32),
    RANGE(NETWORK_SUBNET6, 128 - NETWORK_PREFIX_LEN6),
    {V6(0xFE80), IP_MAX},
};

static int compare_with_range(const void *key, const void *element)
{
    ip_address address = *(const ip_address *)key;
    const address_range *range = element;
    return (address > range->last) - (address < range->first);
}

static const address_range *find(const address_range *ranges, size_t count, ip_address address)
{
    return bsearch(&address, ranges, count, sizeof *ranges, compare_with_range);
}

static const address_range *set_find(const address_set *set, ip_address address)
{
    return find(set->ranges, set->count, address);
}

static bool parse_range(const char *text, address_range *range)
{
    size_t address_len = strcspn(text, "/");
    AUTO_FREE char *written = xstrndup(text, address_len);
    unsigned bits = strchr(written, ':') ? 128 : 32;
    const char *digits = text[address_len] ? text + address_len + 1 : NULL;
    char *end = NULL;
    unsigned long prefix_len = digits ? strtoul(digits, &end, 10) : bits;
    ip_address address;
    if (!ip_parse(written, &address) || prefix_len > bits ||
        (digits && (!isdigit((unsigned char)*digits) || *end)))
        return false;
    ip_address host_bits = prefix_len == bits ? 0 : IP_MAX >> (128 - bits + prefix_len);
    *range = (address_range){address & ~host_bits, address | host_bits};
    /* ::/0 says nothing of IPv4. */
    if (range->first < IP_V4(0) && range->last >= IP_V4(0))
        range->first = FIRST_AFTER_V4;
    return true;
}

static bool add_entry(address_set *set, const char *text, error *err)
{
    address_range range;
    char pattern[DOMAIN_SIZE];
    if (parse_range(text, &range)) {
        set->ranges[set->count] = range;
        set->count += range.first <= range.last;
        set->names_resolver |= range.first == IP_V4(NETWORK_DNS) && range.last == range.first;
        set->names_loopback |=
            ip_is_v4(range.first) && (uint32_t)range.first >> 24 == IN_LOOPBACKNET;
        return true;
    }
    if (!set->domains)
        return error_set(err, ERR_INVALID,
                         "'%s' is not an address or a CIDR range; only allowOut takes domains",
                         text);
    if (!domain_read_pattern(span_of(text), pattern))
        return error_set(err, ERR_INVALID,
                         "'%s' is not an address, a CIDR range, a domain or *.domain; a domain has "
                         "no scheme, port or path, and is written in ASCII",
                         text);
    return json_object_set(set->domains, pattern, json_true()) == 0;
}

static int compare_starts(const void *a, const void *b)
{
    ip_address first = ((const address_range *)a)->first;
    ip_address second = ((const address_range *)b)->first;
    return (first > second) - (first < second);
}

static void merge_overlaps(address_set *set)
{
    qsort(set->ranges, set->count, sizeof *set->ranges, compare_starts);
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (kept == 0 || set->ranges[i].first > set->ranges[kept - 1].last)
            set->ranges[kept++] = set->ranges[i];
        else if (set->ranges[i].last > set->ranges[kept - 1].last)
            set->ranges[kept - 1].last = set->ranges[i].last;
    }
    set->count = kept;
}

static bool read_set(const json_t *source, const char *key, address_set *set, error *err)
{
    json_t *list = NULL;
    if (!json_field_string_list(source, key, &list, err))
        return false;
    if (json_array_size(list) > MAX_ENTRIES)
        return error_set(err, ERR_TOO_LARGE, "a network list holds at most %d entries",
                         MAX_ENTRIES);
    set->ranges = xalloc((json_array_size(list) + 1) * sizeof *set->ranges);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!add_entry(set, json_string_value(json_array_get(list, i)), err))
            return false;
    }
    merge_overlaps(set);
    return true;
}

static bool covers_ipv4_internet(const address_set *set)
{
    for (ip_address next = IP_V4(0); ip_is_v4(next);) {
        const address_range *range = find(not_public, ARRAY_LEN(not_public), next);
        if (!range && !(range = set_find(set, next)))
            return false;
        next = range->last + 1;
    }
    return true;
}

static bool read_lists(const json_t *source, lists *l, error *err)
{
    l->internet = true;
    l->allow.domains = json_object();
    if (!json_field_bool(source, "internet", &l->internet, err) ||
        !read_set(source, "allow", &l->allow, err) || !read_set(source, "deny", &l->deny, err))
        return false;
    /* 0.0.0.0/0 is how E2B's SDKs say "all traffic", so denying it leaves no IPv6 either. */
    l->internet = l->internet && !covers_ipv4_internet(&l->deny);
    /* With nothing denied, a list of domains would hold nothing back, which nobody means. */
    l->internet = l->internet && (l->deny.count > 0 || json_object_size(l->allow.domains) == 0);
    bool allows_all = covers_ipv4_internet(&l->allow);
    l->internet_is_open = l->internet || allows_all;
    /* Questions travel on to any name server in the world, so the resolver goes with the internet
     * as a whole, and not with the private range that its address happens to lie in. */
    l->resolver_is_open =
        l->allow.names_resolver || allows_all || (l->internet && !l->deny.names_resolver);
    return true;
}

network_policy *network_policy_new(const json_t *source, error *err)
{
    network_policy *policy = xalloc(sizeof *policy);
    if (json_field_bool(source, "offline", &policy->offline, err) &&
        read_lists(source, &policy->caller, err) &&
        read_lists(json_object_get(source, "team"), &policy->team, err) &&
        read_set(source, "opened", &policy->opened, err) &&
        read_set(source, "closed", &policy->closed, err))
        return policy;
    network_policy_free(policy);
    return NULL;
}

static void release_lists(lists *l)
{
    free(l->allow.ranges);
    free(l->deny.ranges);
    json_decref(l->allow.domains);
}

void network_policy_free(network_policy *policy)
{
    if (!policy)
        return;
    free(policy->opened.ranges);
    free(policy->closed.ranges);
    release_lists(&policy->caller);
    release_lists(&policy->team);
    free(policy);
}

bool network_policy_check(const json_t *source, error *err)
{
    network_policy *policy = network_policy_new(source, err);
    bool is_valid = policy != NULL;
    network_policy_free(policy);
    return is_valid;
}

network_verdict network_policy_judge_for_operator(const network_policy *policy, ip_address address)
{
    if (set_find(&policy->closed, address) ||
        (address == IP_V4(NETWORK_HOST) && policy->closed.names_loopback))
        return NETWORK_CLOSED;
    if (address == IP_V4(NETWORK_HOST) && policy->opened.names_loopback)
        return NETWORK_OPEN;
    if (find(loopback_aliases, ARRAY_LEN(loopback_aliases), address))
        return NETWORK_CLOSED;
    if (set_find(&policy->opened, address))
        return NETWORK_OPEN;
    return find(not_public, ARRAY_LEN(not_public), address) ? NETWORK_CLOSED
                                                            : NETWORK_OPEN_UNLESS_LOCAL;
}

static bool allows_name(const lists *l, const char *name)
{
    return name && domain_find(l->allow.domains, name);
}

static bool agrees(const lists *l, network_target target)
{
    if (allows_name(l, target.name))
        return true;
    if (target.address == IP_V4(NETWORK_UNRESOLVED))
        return l->internet_is_open;
    return set_find(&l->allow, target.address) ||
           (l->internet && !set_find(&l->deny, target.address));
}

network_verdict network_policy_judge(const network_policy *policy, network_target target)
{
    if (target.address == IP_V4(NETWORK_DNS) && target.port == DNS_PORT)
        return network_policy_resolves(policy, (network_target){0}) ? NETWORK_OPEN : NETWORK_CLOSED;
    if (policy->offline || !agrees(&policy->team, target) ||
        (!target.is_proxy && !agrees(&policy->caller, target)))
        return NETWORK_CLOSED;
    if (target.address == IP_V4(NETWORK_UNRESOLVED) && target.name)
        return NETWORK_OPEN_UNLESS_LOCAL;
    return network_policy_judge_for_operator(policy, target.address);
}

static bool resolves(const lists *l, const char *name)
{
    return l->resolver_is_open || allows_name(l, name);
}

bool network_policy_resolves(const network_policy *policy, network_target target)
{
    return !policy->offline && resolves(&policy->team, target.name) &&
           (target.is_proxy || resolves(&policy->caller, target.name));
}

bool network_policy_lists(const network_policy *policy, const char *name)
{
    return allows_name(&policy->caller, name) || allows_name(&policy->team, name);
}

static network_reach reach_of(const lists *l)
{
    if (l->internet_is_open)
        return NETWORK_REACHES_MOST;
    bool allows_any = l->allow.count > 0 || json_object_size(l->allow.domains) > 0;
    return allows_any ? NETWORK_REACHES_SOME : NETWORK_REACHES_NONE;
}

network_reach network_policy_reach(const network_policy *policy)
{
    network_reach caller = reach_of(&policy->caller), team = reach_of(&policy->team);
    return policy->offline ? NETWORK_REACHES_NONE : caller < team ? caller : team;
}
