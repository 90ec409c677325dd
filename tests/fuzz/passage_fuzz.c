/* Whatever rules are taken can be sealed, opened and filled in, and give no header a line break.
 * The same bytes are also tried as a proxy's URL and as a sealed text. */
#include "base/alloc.h"
#include "base/file.h"
#include "server/api/control/passage.h"
#include "server/sandboxes/egress.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/secret.h"
#include "server/sandboxes/vault.h"

#include <assert.h>

static registry_config config;
static registry bridge = {.config = &config};
static scope owner = {.registry = &bridge};

static void ignore(void *data, json_t *secret, const error *err)
{
    (void)data;
    (void)secret;
    (void)err;
}

static void prepare(void)
{
    char dir[] = "/tmp/cellbridge-fuzz-XXXXXX";
    assert(mkdtemp(dir));
    AUTO_FREE char *path = xasprintf("%s/store", dir);
    bridge.store = store_open(uv_default_loop(), path, NULL);
    bridge.teams = team_list_load(bridge.store, NULL);
    bridge.vault = vault_open(dir, "0123456789abcdef0123456789abcdef", NULL);
    owner.team = team_find(bridge.teams, NULL, NULL);
    assert(secret_load_all(&bridge, NULL));
    secret_create(&owner, &(secret_order){"a", .value = "the value"}, ignore, NULL);
    file_remove_tree(AT_FDCWD, dir, NULL);
}

static void check(json_t *owned_options)
{
    AUTO_JSON json_t *options = owned_options;
    AUTO_JSON json_t *network = json_object();
    error err;
    if (!passage_read(&owner, options, network, &err))
        return;
    static sandbox s = {.registry = &bridge, .owner = &owner};
    s.settings.network = network;
    json_decref(passage_view(&s));
    AUTO_JSON json_t *policy = egress_policy(&s, network, &err);
    assert(json_is_false(json_object_get(policy, "offline")));
    const char *pattern, *name;
    json_t *rule, *value;
    json_object_foreach (json_object_get(policy, "rules"), pattern, rule) {
        assert(!json_object_get(rule, "fault"));
        json_object_foreach (json_object_get(rule, "headers"), name, value)
            assert(!strpbrk(name, "\r\n: ") && !strpbrk(json_string_value(value), "\r\n"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!bridge.store)
        prepare();
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_FREE char *url = xasprintf("socks5://%s", text);
    AUTO_FREE char *placeholder = xasprintf(SECRET_PLACEHOLDER_START "%s", text);
    error err;
    json_decref(passage_read_proxy_url(text, &err));
    json_decref(passage_read_proxy_url(url, &err));
    assert(!vault_unseal(bridge.vault, "network", TEAM_OPERATOR, text));
    check(json_parse_object(span_of(text), NULL));
    check(json_pack("{s{ss}}", "egressProxy", "address", text));
    const char *const headers[][2] = {{text, "value"}, {"Name", text}, {"Name", placeholder}};
    for (size_t i = 0; i < ARRAY_LEN(headers); i++)
        check(json_pack("{s{s[{s{s{ss}}}]}}", "rules", "a.test", "transform", "headers",
                        headers[i][0], headers[i][1]));
    return 0;
}
