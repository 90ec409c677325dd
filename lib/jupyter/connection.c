#include "jupyter/connection.h"

#include "base/id.h"
#include "base/json.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SIGNATURE_SCHEME "hmac-sha256"

enum { KEY_DIGITS = 64, MAX_PORT = 65535 };

static const struct {
    const char *name;
    const char *port_key;
} channels[CHANNEL_COUNT] = {
    [CHANNEL_SHELL] = {"shell", "shell_port"}, [CHANNEL_IOPUB] = {"iopub", "iopub_port"},
    [CHANNEL_STDIN] = {"stdin", "stdin_port"}, [CHANNEL_CONTROL] = {"control", "control_port"},
    [CHANNEL_HEARTBEAT] = {"hb", "hb_port"},
};

const char *channel_name(channel_kind kind)
{
    return channels[kind].name;
}

void connection_init(connection_info *info, transport_kind transport, const char *ip)
{
    *info = (connection_info){.transport = transport};
    snprintf(info->ip, sizeof info->ip, "%s", ip);
    id_random_hex(info->key, KEY_DIGITS + 1);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        info->ports[kind] = kind + 1;
}

static bool copy_field(const json_t *file, const char *key, char *out, size_t size, error *err)
{
    const char *text = NULL;
    if (!json_field_string(file, key, &text, err))
        return false;
    if (!text)
        return error_set(err, ERR_INVALID, "%s is missing", key);
    if (strlen(text) >= size)
        return error_set(err, ERR_INVALID, "%s is longer than %zu bytes", key, size - 1);
    memcpy(out, text, strlen(text) + 1);
    return true;
}

static bool parse_ports(const json_t *file, connection_info *info, error *err)
{
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        int64_t port = 0;
        if (!json_field_integer(file, channels[kind].port_key, 1, MAX_PORT, &port, err))
            return false;
        if (port == 0)
            return error_set(err, ERR_INVALID, "%s is missing", channels[kind].port_key);
        info->ports[kind] = (int)port;
    }
    return true;
}

static bool copy_curve_key(const json_t *file, const char *key, char *out, error *err)
{
    return copy_field(file, key, out, CURVE_KEY_LEN + 1, err) &&
           (strlen(out) == CURVE_KEY_LEN ||
            error_set(err, ERR_INVALID, "%s must have %d characters of Z85", key, CURVE_KEY_LEN));
}

static bool parse_curve_keys(const json_t *file, connection_info *info, error *err)
{
    const char *public_key = NULL;
    const char *secret_key = NULL;
    if (!json_field_string(file, "curve_publickey", &public_key, err) ||
        !json_field_string(file, "curve_secretkey", &secret_key, err))
        return false;
    return (!public_key && !secret_key) ||
           (copy_curve_key(file, "curve_publickey", info->curve_public_key, err) &&
            copy_curve_key(file, "curve_secretkey", info->curve_secret_key, err));
}

bool connection_parse(span text, connection_info *info, error *err)
{
    AUTO_JSON json_t *file = json_parse_object(text, err);
    const char *transport = "tcp";
    const char *scheme = SIGNATURE_SCHEME;
    if (!file || !json_field_string(file, "transport", &transport, err) ||
        !json_field_string(file, "signature_scheme", &scheme, err))
        return false;
    bool ipc = strcmp(transport, "ipc") == 0;
    if (!ipc && strcmp(transport, "tcp") != 0)
        return error_set(err, ERR_UNSUPPORTED, "transport must be tcp or ipc, not %s", transport);
    if (strcmp(scheme, SIGNATURE_SCHEME) != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "signature_scheme must be " SIGNATURE_SCHEME ", not %s", scheme);
    *info = (connection_info){.transport = ipc ? TRANSPORT_IPC : TRANSPORT_TCP};
    return copy_field(file, "ip", info->ip, sizeof info->ip, err) &&
           copy_field(file, "key", info->key, sizeof info->key, err) &&
           parse_ports(file, info, err) && parse_curve_keys(file, info, err);
}

void connection_format(const connection_info *info, buffer *out)
{
    AUTO_JSON json_t *file = json_pack(
        "{s:s, s:o, s:s, s:s}", "transport", info->transport == TRANSPORT_IPC ? "ipc" : "tcp", "ip",
        json_from_text(span_of(info->ip)), "key", info->key, "signature_scheme", SIGNATURE_SCHEME);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        json_object_set_new(file, channels[kind].port_key, json_integer(info->ports[kind]));
    if (connection_is_encrypted(info)) {
        json_object_set_new(file, "curve_publickey", json_string(info->curve_public_key));
        json_object_set_new(file, "curve_secretkey", json_string(info->curve_secret_key));
    }
    json_write(out, file);
}

void connection_endpoint(const connection_info *info, channel_kind kind,
                         char endpoint[CONNECTION_ENDPOINT_SIZE])
{
    if (info->transport == TRANSPORT_IPC)
        snprintf(endpoint, CONNECTION_ENDPOINT_SIZE, "ipc://%s-%d", info->ip, info->ports[kind]);
    else
        snprintf(endpoint, CONNECTION_ENDPOINT_SIZE, "tcp://%s:%d", info->ip, info->ports[kind]);
}

int connection_listen(const connection_info *info, channel_kind kind, error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t len = (size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s-%d", info->ip,
                                  info->ports[kind]);
    if (len >= sizeof address.sun_path) {
        error_set(err, ERR_INVALID, "%s is too long for a socket's name", info->ip);
        return -1;
    }
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 ||
        bind(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + len) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        error_errno(err, errno, "listen on %s-%d", info->ip, info->ports[kind]);
        return -1;
    }
    return TAKE_FD(fd);
}
