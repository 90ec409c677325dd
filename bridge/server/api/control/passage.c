#include "server/api/control/passage.h"

#include "base/alloc.h"
#include "protocol/domain.h"
#include "protocol/ip_address.h"
#include "server/api/api.h"
#include "server/http/target.h"
#include "server/sandboxes/egress.h"
#include "server/sandboxes/secret.h"

#include <ctype.h>
#include <http_parser.h>
#include <strings.h>

enum { MAX_DOMAINS = 256, MAX_HEADERS = 64, MAX_HEADER_LEN = 16 * KIB, MAX_URL_LEN = 2 * KIB };
enum { MAX_LOGIN_LEN = 255 };

static bool check_object(const json_t *value, const char *what, const char *const *known,
                         error *err)
{
    return (json_is_object(value) || error_set(err, ERR_INVALID, "%s must be an object", what)) &&
           api_check_fields(value, known, err);
}

static const json_t *optional(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool check_header(const char *name, const char *value, error *err)
{
    /* They say which site a request is for, or where it ends. */
    static const char *const reserved[] = {"Host", "Content-Length", "Transfer-Encoding",
                                           "Connection", "Upgrade"};
    const char *end = name;
    while (*end && (isalnum((unsigned char)*end) || strchr("!#$%&'*+-.^_`|~", *end)))
        end++;
    if (end == name || *end)
        return error_set(err, ERR_INVALID, "a header's name is letters, digits and signs like -");
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
        if (strcasecmp(name, reserved[i]) == 0)
            return error_set(err, ERR_INVALID, "a rule cannot set %s", reserved[i]);
    }
    for (end = value; *end == '\t' || (*end && !iscntrl((unsigned char)*end));)
        end++;
    if (*end || strlen(name) + strlen(value) > MAX_HEADER_LEN)
        return error_set(err, ERR_INVALID,
                         "%.100s must be at most %d bytes, with no line break or other control "
                         "character",
                         name, MAX_HEADER_LEN);
    return !strstr(value, "${e2b.identity.") ||
           error_set(err, ERR_UNSUPPORTED, "identity tokens are not supported");
}

/* It replaces one of that name, in whatever case. */
static void set_header(json_t *headers, const char *name, const char *value)
{
    const char *other;
    json_t *unused;
    void *next;
    json_object_foreach_safe (headers, next, other, unused) {
        if (strcasecmp(other, name) == 0)
            json_object_del(headers, other);
    }
    span text = span_of(value + strspn(value, " \t"));
    while (text.len > 0 && isblank((unsigned char)text.data[text.len - 1]))
        text.len--;
    json_object_set_new(headers, name, json_stringn(text.data, text.len));
}

static bool read_rule(const json_t *rule, json_t *headers, error *err)
{
    const json_t *transform = optional(rule, "transform");
    json_t *given = NULL;
    if (!check_object(rule, "a rule", (const char *[]){"transform", NULL}, err) ||
        (transform &&
         !check_object(transform, "transform", (const char *[]){"headers", NULL}, err)) ||
        !json_field_string_map(transform, "headers", &given, err))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (given, name, value) {
        if (!check_header(name, json_string_value(value), err))
            return false;
        set_header(headers, name, json_string_value(value));
        if (json_object_size(headers) > MAX_HEADERS)
            return error_set(err, ERR_INVALID, "a domain gets at most %d headers", MAX_HEADERS);
    }
    return true;
}

static bool read_rules(const json_t *given, json_t *passage, error *err)
{
    if (!json_is_object(given) || json_object_size(given) > MAX_DOMAINS)
        return error_set(err, ERR_INVALID, "it must be an object of at most %d domains",
                         MAX_DOMAINS);
    AUTO_JSON json_t *rules = json_object();
    const char *key;
    json_t *list;
    json_object_foreach ((json_t *)given, key, list) {
        char pattern[DOMAIN_SIZE];
        if (!domain_read_pattern(span_of(key), pattern))
            return error_set(err, ERR_INVALID, "'%.300s' is not a domain or *.domain", key);
        if (!json_is_array(list))
            return error_set(err, ERR_INVALID, "%s must have a list of rules", pattern);
        if (!json_object_get(rules, pattern))
            json_object_set_new(rules, pattern, json_object());
        for (size_t i = 0; i < json_array_size(list); i++) {
            if (!read_rule(json_array_get(list, i), json_object_get(rules, pattern), err))
                return error_wrap(err, "%s", pattern);
        }
    }
    return json_object_size(rules) == 0 || json_object_set(passage, "rules", rules) == 0;
}

/* A new string, or NULL if the URL lacks that part. */
static char *part_of(const char *text, const struct http_parser_url *url, int field)
{
    return url->field_set & 1 << field
               ? xstrndup(text + url->field_data[field].off, url->field_data[field].len)
               : NULL;
}

static bool is_host(const char *text)
{
    ip_address address;
    char name[DOMAIN_SIZE];
    return text && (ip_parse(text, &address) || domain_read(span_of(text), name));
}

/* {"host", "port"}, or NULL. */
static json_t *read_place(const char *text, bool is_bare, struct http_parser_url *url)
{
    http_parser_url_init(url);
    if (strlen(text) > MAX_URL_LEN || http_parser_parse_url(text, strlen(text), is_bare, url) != 0)
        return NULL;
    AUTO_FREE char *host = part_of(text, url, UF_HOST);
    return is_host(host) ? json_pack("{ss si}", "host", host, "port", url->port) : NULL;
}

static bool add_login(json_t *proxy, const char *username, const char *password, error *err)
{
    if (strlen(username) > MAX_LOGIN_LEN || strlen(password) > MAX_LOGIN_LEN ||
        (*password && !*username))
        return error_set(err, ERR_INVALID,
                         "a login has a username and perhaps a password, of at most %d bytes each",
                         MAX_LOGIN_LEN);
    return !*username ||
           json_object_update_new(
               proxy, json_pack("{ss ss}", "username", username, "password", password)) == 0 ||
           error_set(err, ERR_INVALID, "the login is not UTF-8");
}

static bool read_proxy_tls(const json_t *given, json_t *proxy, error *err)
{
    static const char *const known[] = {"enabled", "serverName", "caCert", NULL};
    bool is_enabled = false;
    const char *name = NULL;
    const char *authorities = NULL;
    if (!check_object(given, "tls", known, err) ||
        !json_field_bool(given, "enabled", &is_enabled, err) ||
        !json_field_string(given, "serverName", &name, err) ||
        !json_field_string(given, "caCert", &authorities, err))
        return false;
    if (!is_enabled)
        return (!name && !authorities) ||
               error_set(err, ERR_INVALID, "tls has options, but is not enabled");
    if (name && !is_host(name))
        return error_set(err, ERR_INVALID, "serverName is not a domain or an address");
    if (authorities && !strstr(authorities, "-----BEGIN CERTIFICATE-----"))
        return error_set(err, ERR_INVALID, "caCert holds no certificate in PEM");
    return json_object_set_new(
               proxy, "tls",
               json_pack("{ss* ss*}", "server_name", name, "authorities", authorities)) == 0;
}

static bool read_proxy(const json_t *given, json_t *passage, error *err)
{
    static const char *const known[] = {"address", "username", "password", "tls", NULL};
    const char *address = "";
    const char *username = "";
    const char *password = "";
    if (!check_object(given, "it", known, err) ||
        !json_field_string(given, "address", &address, err) ||
        !json_field_string(given, "username", &username, err) ||
        !json_field_string(given, "password", &password, err))
        return false;
    struct http_parser_url url;
    AUTO_JSON json_t *proxy = read_place(address, true, &url);
    if (!proxy || url.port == 0)
        return error_set(err, ERR_INVALID, "its address must be HOST:PORT");
    json_object_set_new(proxy, "protocol", json_string("socks5"));
    const json_t *tls = optional(given, "tls");
    return add_login(proxy, username, password, err) && (!tls || read_proxy_tls(tls, proxy, err)) &&
           json_object_set(passage, "proxy", proxy) == 0;
}

bool passage_read(const scope *owner, const json_t *given, json_t *network, error *err)
{
    const json_t *rules = optional(given, "rules");
    const json_t *proxy = optional(given, "egressProxy");
    AUTO_JSON json_t *passage = json_object();
    return (!rules || read_rules(rules, passage, err) || error_wrap(err, "rules")) &&
           (!proxy || read_proxy(proxy, passage, err) || error_wrap(err, "egressProxy")) &&
           egress_seal(owner, passage, network, err);
}

static bool add_url_login(json_t *proxy, const char *text, const struct http_parser_url *url,
                          error *err)
{
    AUTO_FREE char *username = part_of(text, url, UF_USERINFO) ?: xstrdup("");
    char *password = strchrnul(username, ':');
    if (*password)
        *password++ = '\0';
    username[target_unescape(username)] = '\0';
    password[target_unescape(password)] = '\0';
    return add_login(proxy, username, password, err);
}

json_t *passage_read_proxy_url(const char *text, error *err)
{
    static const struct {
        const char *start;
        const char *protocol;
        int port;
        bool has_tls;
    } schemes[] = {{"http://", "http", 80, false},
                   {"https://", "http", 443, true},
                   {"socks5://", "socks5", 1080, false},
                   {"socks5h://", "socks5", 1080, false}};
    /* The parser takes no digit in a scheme. */
    AUTO_FREE char *as_http = xasprintf("http%s", strchrnul(text, ':'));
    struct http_parser_url url;
    AUTO_JSON json_t *proxy = read_place(as_http, false, &url);
    for (size_t i = 0; proxy && i < ARRAY_LEN(schemes); i++) {
        if (!span_starts_with(span_of(text), schemes[i].start))
            continue;
        json_object_update_new(proxy, json_pack("{ss si so*}", "protocol", schemes[i].protocol,
                                                "port", url.port ?: schemes[i].port, "tls",
                                                schemes[i].has_tls ? json_object() : NULL));
        return add_url_login(proxy, as_http, &url, err) ? TAKE(proxy) : NULL;
    }
    /* The text may hold a password, so the message leaves it out. */
    error_format(err, ERR_INVALID,
                 "write it as http://[USER:PASSWORD@]HOST[:PORT], or with https or socks5");
    return NULL;
}

static json_t *view_rules(json_t *rules)
{
    json_t *view = json_object();
    const char *pattern, *name;
    json_t *headers, *value;
    json_object_foreach (rules, pattern, headers) {
        json_t *shown = json_object();
        json_object_foreach (headers, name, value) {
            if (!strstr(json_string_value(value), SECRET_PLACEHOLDER_START SECRET_RANDOM_START))
                json_object_set(shown, name, value);
        }
        json_object_set_new(view, pattern, json_pack("[{s{so}}]", "transform", "headers", shown));
    }
    return view;
}

static json_t *view_proxy(const json_t *proxy)
{
    const char *host = json_get_string(proxy, "host");
    const json_t *tls = json_object_get(proxy, "tls");
    return json_pack("{so sO* so*}", "address",
                     json_sprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host,
                                  (int)json_get_integer(proxy, "port", 0)),
                     "username", json_object_get(proxy, "username"), "tls",
                     tls ? json_pack("{sb sO*}", "enabled", true, "serverName",
                                     json_object_get(tls, "server_name"))
                         : NULL);
}

json_t *passage_view(const sandbox *s)
{
    AUTO_JSON json_t *passage = egress_unseal(sandbox_owner(s), sandbox_get_settings(s)->network);
    json_t *rules = json_object_get(passage, "rules");
    const json_t *proxy = json_object_get(passage, "proxy");
    return json_pack("{so* so*}", "rules", rules ? view_rules(rules) : NULL, "egressProxy",
                     proxy ? view_proxy(proxy) : NULL);
}
