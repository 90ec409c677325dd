#include "network/proxy.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "network/tls.h"

#include <http_parser.h>

#define LOGIN_HEADER "Proxy-Authorization"

/* RFC 1928 and RFC 1929. */
enum { SOCKS_VERSION = 5, SOCKS_LOGIN_VERSION = 1, SOCKS_CONNECT = 1 };
enum { SOCKS_NO_LOGIN = 0, SOCKS_PASSWORD = 2 };
enum { SOCKS_IPV4 = 1, SOCKS_NAME = 3, SOCKS_IPV6 = 4 };

bool proxy_speaks_http(const json_t *proxy)
{
    return span_is(span_of(json_get_string(proxy, "protocol") ?: ""), "http");
}

bool proxy_secure(stream *s, const json_t *proxy, error *err)
{
    const json_t *tls = json_object_get(proxy, "tls");
    return !tls ||
           tls_connect(s, json_get_string(tls, "server_name") ?: json_get_string(proxy, "host"),
                       json_get_string(tls, "authorities"), err);
}

json_t *proxy_login_rule(const json_t *proxy)
{
    if (!json_get_string(proxy, "username"))
        return NULL;
    AUTO_FREE char *login = xasprintf("%s:%s", json_get_string(proxy, "username"),
                                      json_get_string(proxy, "password") ?: "");
    AUTO_BUFFER buffer encoded = {0};
    base64_encode(&encoded, span_of(login));
    const char *token = buffer_string(&encoded);
    return json_pack("{s{ss+} s[s]}", "headers", LOGIN_HEADER, "Basic ", token, "secrets", token);
}

static int stop_at_body(http_parser *parser)
{
    (void)parser;
    return -1;
}

static bool tunnel_by_http(stream *s, const json_t *proxy, network_target target, error *err)
{
    char address[INET6_ADDRSTRLEN];
    const char *host = target.name ?: ip_format(target.address, address);
    AUTO_FREE char *place = xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, target.port);
    AUTO_JSON json_t *rule = proxy_login_rule(proxy);
    AUTO_BUFFER buffer request = {0};
    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", place, place);
    if (rule)
        buffer_printf(&request, LOGIN_HEADER ": %s\r\n",
                      json_get_string(json_object_get(rule, "headers"), LOGIN_HEADER));
    buffer_add_text(&request, "\r\n");
    if (!stream_send(s, buffer_span(&request), err))
        return false;
    /* Byte by byte, since what follows the head is the target's. */
    static const http_parser_settings settings = {.on_headers_complete = stop_at_body};
    http_parser parser = {0};
    http_parser_init(&parser, HTTP_RESPONSE);
    for (char byte; !HTTP_PARSER_ERRNO(&parser);
         http_parser_execute(&parser, &settings, &byte, 1)) {
        if (!stream_receive(s, &byte, 1, err))
            return false;
    }
    if (HTTP_PARSER_ERRNO(&parser) != HPE_CB_headers_complete)
        return error_set(err, ERR_UNAVAILABLE, "it does not speak HTTP");
    return parser.status_code / 100 == 2 ||
           error_set(err, ERR_UNAVAILABLE, "it answered with status %u", parser.status_code);
}

static void add_counted(buffer *out, const char *text)
{
    span bytes = span_head(span_of(text ?: ""), UINT8_MAX);
    buffer_append(out, &(uint8_t){(uint8_t)bytes.len}, 1);
    buffer_add(out, bytes);
}

static bool log_in_by_socks(stream *s, const json_t *proxy, error *err)
{
    const char *username = json_get_string(proxy, "username");
    const char offer[] = {SOCKS_VERSION, username ? 2 : 1, SOCKS_NO_LOGIN, SOCKS_PASSWORD};
    uint8_t answer[2];
    if (!stream_send(s, (span){offer, sizeof offer - !username}, err) ||
        !stream_receive(s, answer, sizeof answer, err))
        return false;
    if (answer[0] != SOCKS_VERSION)
        return error_set(err, ERR_UNAVAILABLE, "it does not speak SOCKS5");
    if (answer[1] == SOCKS_NO_LOGIN)
        return true;
    if (answer[1] != SOCKS_PASSWORD || !username)
        return error_set(err, ERR_UNAVAILABLE, "it wants a login");
    AUTO_BUFFER buffer login = {0};
    buffer_append(&login, &(uint8_t){SOCKS_LOGIN_VERSION}, 1);
    add_counted(&login, username);
    add_counted(&login, json_get_string(proxy, "password"));
    return stream_send(s, buffer_span(&login), err) &&
           stream_receive(s, answer, sizeof answer, err) &&
           (answer[1] == 0 || error_set(err, ERR_UNAVAILABLE, "it refused the login"));
}

static void write_socks_request(network_target target, buffer *out)
{
    struct in6_addr bytes = ip_to_bytes(target.address);
    bool is_v4 = ip_is_v4(target.address);
    uint8_t kind = is_v4 ? SOCKS_IPV4 : SOCKS_IPV6;
    const uint8_t head[] = {SOCKS_VERSION, SOCKS_CONNECT, 0, target.name ? SOCKS_NAME : kind};
    size_t len = is_v4 ? sizeof(struct in_addr) : sizeof bytes;
    buffer_append(out, head, sizeof head);
    if (target.name)
        add_counted(out, target.name);
    else
        buffer_append(out, bytes.s6_addr + sizeof bytes - len, len);
    buffer_append(out, &(uint16_t){htons(target.port)}, sizeof target.port);
}

static bool tunnel_by_socks(stream *s, const json_t *proxy, network_target target, error *err)
{
    AUTO_BUFFER buffer request = {0};
    write_socks_request(target, &request);
    struct {
        uint8_t version, code, reserved, address_kind, first_byte;
    } reply;
    if (!log_in_by_socks(s, proxy, err) || !stream_send(s, buffer_span(&request), err) ||
        !stream_receive(s, &reply, sizeof reply, err))
        return false;
    if (reply.code != 0)
        return error_set(err, ERR_UNAVAILABLE, "it answered with SOCKS5 reply %u", reply.code);
    /* Its own address and port follow. */
    size_t len =
        reply.address_kind == SOCKS_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    uint8_t rest[UINT8_MAX + sizeof target.port];
    len = reply.address_kind == SOCKS_NAME ? reply.first_byte : len - 1;
    return stream_receive(s, rest, len + sizeof target.port, err);
}

bool proxy_tunnel(stream *s, const json_t *proxy, network_target target, error *err)
{
    return proxy_speaks_http(proxy) ? tunnel_by_http(s, proxy, target, err)
                                    : tunnel_by_socks(s, proxy, target, err);
}
