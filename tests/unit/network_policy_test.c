#include "protocol/network_policy.h"
#include "unit.h"

static network_policy *policy_of(const char *policy_text)
{
    AUTO_FREE char *text = strdup(policy_text);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    AUTO_JSON json_t *source = json_parse_object(span_of(text), NULL);
    network_policy *policy = network_policy_new(source, NULL);
    assert_true(source && policy);
    return policy;
}

static network_verdict judge_target(const char *policy_text, const char *address,
                                    network_target target)
{
    network_policy *policy = policy_of(policy_text);
    assert_true(ip_parse(address, &target.address));
    network_verdict verdict = network_policy_judge(policy, target);
    network_policy_free(policy);
    return verdict;
}

static network_verdict judge(const char *policy_text, const char *address, uint16_t port)
{
    return judge_target(policy_text, address, (network_target){.port = port});
}

/* Whether it is both looked up and open at a public address; the two must agree. */
static bool allows_name(const char *policy_text, const char *name)
{
    network_target target = {.name = name};
    network_policy *policy = policy_of(policy_text);
    bool resolves = network_policy_resolves(policy, target);
    network_policy_free(policy);
    assert_int_equal(resolves, judge_target(policy_text, "203.0.113.1", target) != NETWORK_CLOSED);
    return resolves;
}

static bool is_closed(const char *policy_text, const char *address)
{
    return judge(policy_text, address, 80) == NETWORK_CLOSED;
}

static bool resolves(const char *policy_text)
{
    return judge(policy_text, "10.0.2.3", 53) == NETWORK_OPEN;
}

static void a_caller_cannot_open_what_is_not_public(void **state)
{
    (void)state;
    const char *everything = "{'allow': ['0.0.0.0/0', '169.254.0.0/16', '::/0']}";
    const char *const closed[] = {
        "0.0.0.0",     "10.255.255.255",  "100.64.0.0",      "127.0.0.1", "168.63.129.16",
        "169.254.0.1", "172.31.255.255",  "192.0.0.192",     "10.0.2.2",  "192.168.0.1",
        "198.19.0.1",  "255.255.255.255", "100.127.255.255", "224.0.0.1", "10.0.2.3"};
    for (size_t i = 0; i < ARRAY_LEN(closed); i++)
        assert_true(is_closed(everything, closed[i]));
    const char *const beside[] = {"11.0.0.0", "100.128.0.0", "172.32.0.0", "223.255.255.255"};
    for (size_t i = 0; i < ARRAY_LEN(beside); i++)
        assert_int_equal(judge(everything, beside[i], 80), NETWORK_OPEN_UNLESS_LOCAL);
}

static void only_a_loopback_range_opens_the_loopback(void **state)
{
    (void)state;
    const char *const aliases[] = {"0.0.0.0", "127.0.0.1", "10.0.2.7", "255.255.255.255"};
    const char *all = "{'opened': ['0.0.0.0/0']}";
    const char *loopback = "{'opened': ['127.0.0.0/8']}";
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++)
        assert_true(is_closed(all, aliases[i]) && is_closed(loopback, aliases[i]));
    assert_true(is_closed(all, NETWORK_HOST_ADDRESS));
    assert_int_equal(judge(all, "10.0.3.0", 80), NETWORK_OPEN);
    assert_int_equal(judge(loopback, NETWORK_HOST_ADDRESS, 80), NETWORK_OPEN);
    assert_true(is_closed("{'opened': ['127.0.0.0/8'], 'internet': false}", NETWORK_HOST_ADDRESS));
}

static void ranges_may_overlap_and_have_host_bits(void **state)
{
    (void)state;
    const char *policy = "{'deny': ['203.0.113.70', '203.0.113.77/26', '203.0.113.64/30']}";
    assert_false(is_closed(policy, "203.0.113.63"));
    assert_true(is_closed(policy, "203.0.113.64"));
    assert_true(is_closed(policy, "203.0.113.127"));
    assert_false(is_closed(policy, "203.0.113.128"));
}

static void the_resolver_goes_with_the_internet_unless_it_is_named(void **state)
{
    (void)state;
    assert_true(resolves("{}"));
    assert_true(resolves("{'deny': ['10.0.0.0/8', '10.0.2.0/24', '0.0.0.0/1']}"));
    assert_true(resolves("{'internet': false, 'allow': ['10.0.2.3']}"));
    assert_true(resolves("{'deny': ['0.0.0.0/0'], 'allow': ['0.0.0.0/0']}"));
    assert_false(resolves("{'deny': ['10.0.2.3/32']}"));
    assert_false(resolves("{'internet': false, 'allow': ['10.0.0.0/8', '203.0.113.1']}"));
    assert_false(resolves("{'deny': ['0.0.0.0/0']}"));
    assert_false(resolves("{'deny': ['0.0.0.0/1', '128.0.0.0/2', '192.0.0.0/3']}"));
}

static void offline_wins_over_everything(void **state)
{
    (void)state;
    const char *policy = "{'offline': true, 'allow': ['0.0.0.0/0'], 'opened': ['0.0.0.0/0']}";
    assert_true(is_closed(policy, "203.0.113.1"));
    assert_false(resolves(policy));
}

static void ipv6_follows_the_same_rules(void **state)
{
    (void)state;
    const char *const closed[] = {"::",      "::1",          "64:ff9b::a00:1",
                                  "2001::1", "2002:a00:1::", "fd00:ec2::254",
                                  "fe80::1", "ff02::1",      NETWORK_HOST_ADDRESS6};
    for (size_t i = 0; i < ARRAY_LEN(closed); i++)
        assert_true(is_closed("{'allow': ['::/0']}", closed[i]));
    assert_true(is_closed("{'opened': ['::/0']}", NETWORK_HOST_ADDRESS6));
    assert_true(is_closed("{'opened': ['::/0']}", "192.168.0.1"));
    assert_false(is_closed("{'opened': ['fd00::/8']}", "fd00::1"));
    assert_false(is_closed("{}", "2001:db8::1"));
    assert_true(is_closed("{'deny': ['0.0.0.0/0']}", "2001:db8::1"));
    assert_true(is_closed("{'deny': ['::/0']}", "2001:db8::1"));
    assert_false(is_closed("{'deny': ['::/0']}", "203.0.113.1"));
    assert_true(is_closed("{'internet': false, 'allow': ['::/0']}", "203.0.113.1"));
    assert_false(is_closed("{'deny': ['0.0.0.0/0'], 'allow': ['2001:db8::/32']}", "2001:db8::1"));
}

static void a_wildcard_covers_any_depth_but_not_the_domain_itself(void **state)
{
    (void)state;
    const char *policy = "{'internet': false, 'allow': ['*.Files.test', 'index.test.']}";
    assert_true(allows_name(policy, "index.test") && allows_name(policy, "a.b.files.test"));
    const char *const others[] = {"files.test", "myfiles.test", "a.index.test", "index.test.evil"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(allows_name(policy, others[i]));
    assert_false(resolves(policy));
    assert_true(is_closed(policy, "203.0.113.1"));
    assert_int_equal(
        judge_target(policy, "169.254.169.254", (network_target){.name = "index.test"}),
        NETWORK_CLOSED);
}

static void a_team_and_its_caller_must_both_agree(void **state)
{
    (void)state;
    const char *policy = "{'internet': false, 'allow': ['a.team.test', 'own.test', '0.0.0.0/1'],"
                         " 'team': {'internet': false, 'allow': ['*.team.test']}}";
    assert_true(allows_name(policy, "a.team.test"));
    assert_false(allows_name(policy, "b.team.test") || allows_name(policy, "own.test"));
    assert_true(is_closed(policy, "11.0.0.1"));
    assert_false(resolves("{'allow': ['10.0.2.3'], 'team': {'internet': false}}"));
    network_target proxy = {.name = "b.team.test", .is_proxy = true};
    assert_int_not_equal(judge_target(policy, "203.0.113.1", proxy), NETWORK_CLOSED);
    proxy.name = "own.test";
    assert_int_equal(judge_target(policy, "203.0.113.1", proxy), NETWORK_CLOSED);
}

static void what_is_not_an_address_is_named(void **state)
{
    (void)state;
    const char *const entries[] = {"203.0.113.1 203.0.113.2",
                                   "203.0.113.1/33",
                                   "203.0.113.1/",
                                   "203.0.113.1/-0",
                                   "",
                                   "*",
                                   "a.*.test",
                                   "https://a.test",
                                   "a.test:443",
                                   "a..test",
                                   "127.1"};
    for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
        AUTO_JSON json_t *policy = json_pack("{s:[s]}", "allow", entries[i]);
        error err = {0};
        assert_false(network_policy_check(policy, &err));
        assert_non_null(strstr(err.message, entries[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_cannot_open_what_is_not_public),
        cmocka_unit_test(only_a_loopback_range_opens_the_loopback),
        cmocka_unit_test(ranges_may_overlap_and_have_host_bits),
        cmocka_unit_test(the_resolver_goes_with_the_internet_unless_it_is_named),
        cmocka_unit_test(offline_wins_over_everything),
        cmocka_unit_test(ipv6_follows_the_same_rules),
        cmocka_unit_test(a_wildcard_covers_any_depth_but_not_the_domain_itself),
        cmocka_unit_test(a_team_and_its_caller_must_both_agree),
        cmocka_unit_test(what_is_not_an_address_is_named),
    };
    return RUN_TESTS(tests);
}
