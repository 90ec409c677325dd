#include "protocol/network_policy.h"

#include "base/alloc.h"

#include <arpa/inet.h>
#include <ctype.h>

enum { MAX_ENTRIES = 4096, DNS_PORT = 53 };

typedef struct {
    uint32_t first;
    uint32_t last;
} address_range;

typedef struct {
    address_range *ranges; /* in order, and apart */
    size_t count;
    bool names_resolver; /* by an entry of its own */
    bool names_loopback; /* by an entry within 127.0.0.0/8 */
} address_set;

struct network_policy {
    bool offline;
    bool internet;
    bool resolver_is_open;
    address_set opened;
    address_set allow;
    address_set deny;
};

#define CIDR(a, b, c, d, prefix_len)                                                               \
    {                                                                                              \
        a##U << 24 | (b) << 16 | (c) << 8 | (d),                                                   \
            a##U << 24 | (b) << 16 | (c) << 8 | (d) | (uint32_t)(0xFFFFFFFFULL >> (prefix_len))    \
    }

/* All that is not the public internet: this host, private and shared space, link-local with the
 * cloud metadata services in it, and multicast. 168.63.129.16 is Azure's host agent. In order. */
static const address_range not_public[] = {
    CIDR(0, 0, 0, 0, 8),     CIDR(10, 0, 0, 0, 8),       CIDR(100, 64, 0, 0, 10),
    CIDR(127, 0, 0, 0, 8),   CIDR(168, 63, 129, 16, 32), CIDR(169, 254, 0, 0, 16),
    CIDR(172, 16, 0, 0, 12), CIDR(192, 0, 0, 0, 24),     CIDR(192, 168, 0, 0, 16),
    CIDR(198, 18, 0, 0, 15), CIDR(224, 0, 0, 0, 3),
};

/* Linux or libslirp turns these into the host's loopback, so no opened range may include them. */
static const address_range loopback_aliases[] = {
    CIDR(0, 0, 0, 0, 8),
    {NETWORK_SUBNET, NETWORK_SUBNET + NETWORK_SUBNET_SIZE - 1},
    CIDR(127, 0, 0, 0, 8),
    CIDR(255, 255, 255, 255, 32),
};

static int compare_with_range(const void *key, const void *element)
{
    uint32_t address = *(const uint32_t *)key;
    const address_range *range = element;
    return (address > range->last) - (address < range->first);
}

static const address_range *find(const address_range *ranges, size_t count, uint32_t address)
{
    return bsearch(&address, ranges, count, sizeof *ranges, compare_with_range);
}

static const address_range *set_find(const address_set *set, uint32_t address)
{
    return find(set->ranges, set->count, address);
}

static bool looks_like_domain(const char *text)
{
    const char *dot = strrchr(text, '.');
    return dot && isalpha((unsigned char)dot[1]) && !strchr(text, '/');
}

/* An IPv6 entry is checked and left out, as no IPv6 leaves a sandbox. */
static bool add_entry(address_set *set, const char *text, error *err)
{
    size_t address_len = strcspn(text, "/");
    AUTO_FREE char *address = xstrndup(text, address_len);
    int family = strchr(address, ':') ? AF_INET6 : AF_INET;
    unsigned bits = family == AF_INET6 ? 128 : 32;
    const char *digits = text[address_len] ? text + address_len + 1 : NULL;
    char *end = NULL;
    unsigned long prefix_len = digits ? strtoul(digits, &end, 10) : bits;
    uint32_t words[4];
    if (inet_pton(family, address, words) != 1 || prefix_len > bits ||
        (digits && (!isdigit((unsigned char)*digits) || *end))) {
        if (looks_like_domain(text))
            return error_set(err, ERR_UNSUPPORTED,
                             "'%s' is a domain name; give addresses or CIDR ranges", text);
        return error_set(err, ERR_INVALID, "'%s' is not an address or a CIDR range", text);
    }
    if (family == AF_INET6)
        return true;
    uint32_t host_bits = (uint32_t)(0xFFFFFFFFULL >> prefix_len);
    address_range range = {ntohl(words[0]) & ~host_bits, ntohl(words[0]) | host_bits};
    set->ranges[set->count++] = range;
    set->names_resolver |= range.first == NETWORK_DNS && range.last == NETWORK_DNS;
    set->names_loopback |= range.first >> 24 == IN_LOOPBACKNET;
    return true;
}

static int compare_starts(const void *a, const void *b)
{
    uint32_t first = ((const address_range *)a)->first;
    uint32_t second = ((const address_range *)b)->first;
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

static bool covers_internet(const address_set *set)
{
    for (uint32_t next = 0;;) {
        const address_range *range = find(not_public, ARRAY_LEN(not_public), next);
        if (!range && !(range = set_find(set, next)))
            return false;
        if (range->last == UINT32_MAX)
            return true;
        next = range->last + 1;
    }
}

/* Questions travel on to any name server in the world, so the resolver goes with the internet as a
 * whole, and not with the private range that its address happens to lie in. */
static bool includes_resolver(const address_set *set)
{
    return set->names_resolver || covers_internet(set);
}

network_policy *network_policy_new(const json_t *source, error *err)
{
    network_policy *policy = xalloc(sizeof *policy);
    policy->internet = true;
    if (!json_field_bool(source, "offline", &policy->offline, err) ||
        !json_field_bool(source, "internet", &policy->internet, err) ||
        !read_set(source, "allow", &policy->allow, err) ||
        !read_set(source, "deny", &policy->deny, err) ||
        !read_set(source, "opened", &policy->opened, err)) {
        network_policy_free(policy);
        return NULL;
    }
    policy->resolver_is_open = includes_resolver(&policy->allow) ||
                               (policy->internet && !includes_resolver(&policy->deny));
    return policy;
}

void network_policy_free(network_policy *policy)
{
    if (!policy)
        return;
    free(policy->opened.ranges);
    free(policy->allow.ranges);
    free(policy->deny.ranges);
    free(policy);
}

bool network_policy_check(const json_t *source, error *err)
{
    network_policy *policy = network_policy_new(source, err);
    bool is_valid = policy != NULL;
    network_policy_free(policy);
    return is_valid;
}

static network_verdict judge_for_operator(const network_policy *policy, uint32_t address)
{
    if (address == NETWORK_HOST && policy->opened.names_loopback)
        return NETWORK_OPEN;
    if (find(loopback_aliases, ARRAY_LEN(loopback_aliases), address))
        return NETWORK_CLOSED;
    if (set_find(&policy->opened, address))
        return NETWORK_OPEN;
    return find(not_public, ARRAY_LEN(not_public), address) ? NETWORK_CLOSED
                                                            : NETWORK_OPEN_UNLESS_LOCAL;
}

network_verdict network_policy_judge(const network_policy *policy, uint32_t address, uint16_t port)
{
    if (policy->offline)
        return NETWORK_CLOSED;
    if (address == NETWORK_DNS && port == DNS_PORT)
        return policy->resolver_is_open ? NETWORK_OPEN : NETWORK_CLOSED;
    bool caller_agrees = set_find(&policy->allow, address) ||
                         (policy->internet && !set_find(&policy->deny, address));
    return caller_agrees ? judge_for_operator(policy, address) : NETWORK_CLOSED;
}
