#include "sandbox/isolation/network_policy.h"
#include "unit.h"

static char *render(const char *policy_text)
{
    AUTO_JSON json_t *policy = json_parse_object(span_of(policy_text), NULL);
    AUTO_JSON json_t *host = json_pack("[s,s]", "203.0.113.1", "2001:db8::1");
    AUTO_BUFFER buffer script = {0};
    assert_true(network_policy_render(policy, host, &script, NULL));
    return buffer_take_string(&script);
}

static void host_and_link_local_are_refused_before_the_caller_is_asked(void **state)
{
    (void)state;
    AUTO_FREE char *script = render("{\"allow\": [\"169.254.0.0/16\", \"::/0\"]}");
    const char *chain = strstr(script, "chain output");
    const char *handed_over = strstr(chain, "\ngoto caller\n");
    const char *const closed[] = {"169.254.0.0/16", "ip daddr 203.0.113.1/32 goto refuse",
                                  "ip6 daddr 2001:db8::1/128 goto refuse",
                                  "ip6 daddr != 2000::/3 goto refuse"};
    for (size_t i = 0; i < ARRAY_LEN(closed); i++) {
        const char *rule = strstr(chain, closed[i]);
        assert_true(rule && rule < handed_over);
    }
    assert_null(strstr(chain, "/16 accept"));
}

static void a_range_is_written_without_its_host_bits(void **state)
{
    (void)state;
    AUTO_FREE char *script = render("{\"deny\": [\"203.0.113.77/26\"]}");
    assert_non_null(strstr(script, "ip daddr 203.0.113.64/26 goto refuse"));
}

static void what_is_not_an_address_never_reaches_the_script(void **state)
{
    (void)state;
    const char *const entries[] = {"203.0.113.1 accept; flush ruleset",
                                   "203.0.113.1/33",
                                   "203.0.113.1/",
                                   "203.0.113.1/-0",
                                   "",
                                   "*.service.test"};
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
        cmocka_unit_test(host_and_link_local_are_refused_before_the_caller_is_asked),
        cmocka_unit_test(a_range_is_written_without_its_host_bits),
        cmocka_unit_test(what_is_not_an_address_never_reaches_the_script),
    };
    return RUN_TESTS(tests);
}
