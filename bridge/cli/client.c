#include "cli/client.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "cli/connection.h"

#define MAX_REPLY_BYTES GIB

struct client {
    bridge_address address;
    connection *connection;
    private_bridge *own_bridge;
};

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* An option always wins over the environment, so --state-dir hides $CELLBRIDGE_URL too. */
static const char *chosen_url(const cli_args *args)
{
    bool has_option = cli_flag(args, "url") || cli_flag(args, "state-dir");
    return has_option ? cli_value(args, "url") : setting("CELLBRIDGE_URL");
}

static client *client_new(const char *url, const char *key, const char *state_dir, error *err)
{
    AUTO_CLIENT client *c = xalloc(sizeof *c);
    if (!bridge_address_find(url, key, state_dir, &c->address, err))
        return NULL;
    c->connection = connection_new(&c->address);
    return TAKE(c);
}

client *client_open(const cli_args *args, error *err)
{
    const char *chosen_dir = cli_value(args, "state-dir");
    AUTO_FREE char *state_dir = chosen_dir ? xstrdup(chosen_dir) : paths_state_dir();
    return client_new(chosen_url(args), setting("CELLBRIDGE_API_KEY"), state_dir, err);
}

client *client_open_or_start(const cli_args *args, private_bridge_use use, const json_t *mounts,
                             error *err)
{
    if (chosen_url(args))
        return client_open(args, err);

    /* A bridge that was killed has left its address behind, so ask whether it is there. */
    AUTO_CLIENT client *c = client_open(args, err);
    if (c && client_send(c, &(client_request){"GET", .path = "/health"}, err))
        return TAKE(c);
    if (err->code != ERR_UNAVAILABLE)
        return NULL;
    client_release(&c);
    *err = (error){0};

    private_bridge *bridge = private_bridge_start(use, mounts, err);
    c = bridge ? client_new(NULL, NULL, private_bridge_state_dir(bridge), err) : NULL;
    if (c)
        c->own_bridge = bridge;
    else
        private_bridge_free(bridge);
    return TAKE(c);
}

client *client_clone(const client *c)
{
    client *clone = xalloc(sizeof *clone);
    clone->address = (bridge_address){xstrdup(c->address.url), xstrdup(c->address.key)};
    clone->connection = connection_new(&clone->address);
    return clone;
}

void client_release(client **c)
{
    if (!*c)
        return;
    connection_free((*c)->connection);
    private_bridge_free((*c)->own_bridge);
    bridge_address_release(&(*c)->address);
    free(TAKE(*c));
}

bool client_is_private(const client *c)
{
    return c->own_bridge != NULL;
}

bool client_send(client *c, const client_request *request, error *err)
{
    return connection_send(c->connection, request, err);
}

bool client_collect(void *into_buffer, span bytes, error *err)
{
    (void)err;
    buffer_add(into_buffer, bytes);
    return true;
}

static bool collect_within_limit(void *into_buffer, span bytes, error *err)
{
    const buffer *reply = into_buffer;
    if (bytes.len > MAX_REPLY_BYTES - reply->len)
        return error_set(err, ERR_TOO_LARGE, "the answer is past the limit of 1 GiB");
    return client_collect(into_buffer, bytes, err);
}

bool client_call_for_text(client *c, const json_t *sandbox, const char *method, const char *path,
                          const json_t *body, buffer *reply, error *err)
{
    client_request request = {
        method, path, sandbox, .json = body, .on_data = collect_within_limit, .data = reply,
    };
    return client_send(c, &request, err);
}

json_t *client_call(client *c, const json_t *sandbox, const char *method, const char *path,
                    const json_t *body, error *err)
{
    AUTO_BUFFER buffer reply = {0};
    if (!client_call_for_text(c, sandbox, method, path, body, &reply, err))
        return NULL;
    if (reply.len == 0)
        return json_null();
    if (sandbox)
        return json_parse(buffer_span(&reply), err);
    /* The bridge's own lists grow with the number of its sandboxes. */
    json_t *value = json_loadb(reply.data, reply.len, JSON_ALLOW_NUL, NULL);
    if (!value)
        error_format(err, ERR_INTERNAL, "%s did not answer with JSON; is it a cellbridge?",
                     c->address.url);
    return value;
}

bool client_walk_pages(client *c, const char *path,
                       bool (*on_page)(void *data, json_t *rows, error *err), void *data,
                       error *err)
{
    for (AUTO_FREE char *page_path = xstrdup(path);;) {
        AUTO_JSON json_t *rows = client_call(c, NULL, "GET", page_path, NULL, err);
        if (!rows || !on_page(data, rows, err))
            return false;
        const char *next = connection_reply_header(c->connection, "X-Next-Token");
        if (!next || !*next)
            return true;
        AUTO_FREE char *token = client_escape(next);
        free(TAKE_VALUE(page_path, xasprintf("%s&nextToken=%s", path, token)));
    }
}

static bool gather_rows(void *all, json_t *rows, error *err)
{
    return json_array_extend(all, rows) == 0 ||
           error_set(err, ERR_INTERNAL, "the bridge's reply is not a list");
}

json_t *client_get_pages(client *c, const char *path, error *err)
{
    AUTO_JSON json_t *all = json_array();
    return client_walk_pages(c, path, gather_rows, all, err) ? TAKE(all) : NULL;
}

json_t *client_call_sandbox(client *c, const char *method, const char *id, const char *suffix,
                            const json_t *body, error *err)
{
    if (!*id) {
        error_format(err, ERR_INVALID, "the sandbox id is empty");
        return NULL;
    }
    AUTO_FREE char *segment = client_escape(id);
    AUTO_FREE char *path = xasprintf("/sandboxes/%s%s", segment, suffix);
    return client_call(c, NULL, method, path, body, err);
}

bool client_kill(client *c, const json_t *sandbox, error *err)
{
    const char *id = json_get_string(sandbox, "sandboxID");
    AUTO_JSON json_t *reply = client_call_sandbox(c, "DELETE", id, "", NULL, err);
    return reply != NULL;
}

bool client_delete_operands(const cli_args *args, const char *collection, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    if (!c)
        return false;
    for (size_t i = 0; cli_operand(args, i); i++) {
        AUTO_FREE char *name = client_escape(cli_operand(args, i));
        AUTO_FREE char *path = xasprintf("%s/%s", collection, name);
        if (!client_send(c, &(client_request){"DELETE", .path = path}, err))
            return false;
    }
    return true;
}

json_t *client_connect(client *c, const char *id, error *err)
{
    AUTO_JSON json_t *body = json_pack("{s:b}", "keepDeadline", true);
    return client_call_sandbox(c, "POST", id, "/connect", body, err);
}
