#include "cli/connection.h"

#include "base/alloc.h"
#include "base/json.h"

#include <ctype.h>
#include <curl/curl.h>

enum { CONNECT_TIMEOUT_S = 15, CANCEL_POLL_MS = 100, TRANSFER_BUFFER_BYTES = 512 * 1024 };
#define MAX_REFUSAL_BYTES (64 * KIB)

struct connection {
    const bridge_address *address;
    CURLM *multi; /* keeps the socket between calls */
    CURL *easy;
    json_t *reply_headers; /* names in lower case */
};

typedef struct {
    connection *connection;
    const client_request *request;
    buffer refusal; /* the body of a reply that is not a success */
    bool ended_by_caller;
    error *err;
} exchange;

connection *connection_new(const bridge_address *address)
{
    connection *c = xalloc(sizeof *c);
    *c = (connection){address, curl_multi_init(), curl_easy_init(), json_object()};
    return c;
}

void connection_free(connection *c)
{
    if (!c)
        return;
    curl_easy_cleanup(c->easy);
    curl_multi_cleanup(c->multi);
    json_decref(c->reply_headers);
    free(c);
}

static long reply_status(const connection *c)
{
    long status = 0;
    curl_easy_getinfo(c->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_refused(const exchange *x)
{
    return reply_status(x->connection) >= 300 && !x->request->takes_refusals;
}

static char *lower_case(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *data)
{
    const exchange *x = data;
    AUTO_FREE char *line = xstrndup(bytes, size * count);
    char *value = line;
    char *name = strsep(&value, ":");
    if (value) {
        value += strspn(value, " \t");
        json_object_set_new(x->connection->reply_headers, lower_case(name),
                            json_stringn(value, strcspn(value, "\r\n")));
    }
    return size * count;
}

const char *connection_reply_header(const connection *c, const char *name)
{
    AUTO_FREE char *key = lower_case(xstrdup(name));
    return json_get_string(c->reply_headers, key);
}

static size_t on_reply_bytes(const char *bytes, size_t size, size_t count, void *data)
{
    exchange *x = data;
    span received = {bytes, size * count};
    if (is_refused(x))
        buffer_add(&x->refusal, span_head(received, MAX_REFUSAL_BYTES - x->refusal.len));
    else if (x->request->on_data)
        x->ended_by_caller = !x->request->on_data(x->request->data, received, x->err);
    return x->ended_by_caller ? 0 : received.len;
}

static size_t on_request_bytes(char *out, size_t size, size_t count, void *data)
{
    exchange *x = data;
    ssize_t len = x->request->read_body(x->request->data, out, size * count, x->err);
    x->ended_by_caller = len < 0;
    return len < 0 ? CURL_READFUNC_ABORT : (size_t)len;
}

static void add_header(struct curl_slist **list, const char *name, const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("%s: %s", name, value) : NULL;
    if (line)
        *list = curl_slist_append(*list, line);
}

static struct curl_slist *request_headers(const connection *c, const client_request *request)
{
    /* An empty value stops libcurl from sending its own. */
    struct curl_slist *list = curl_slist_append(NULL, "Expect:");
    const json_t *sandbox = request->sandbox;
    add_header(&list, "X-API-Key", sandbox ? NULL : c->address->key);
    add_header(&list, "E2b-Sandbox-Id", json_get_string(sandbox, "sandboxID"));
    add_header(&list, "X-Access-Token", json_get_string(sandbox, "envdAccessToken"));
    add_header(&list, "E2B-Traffic-Access-Token", json_get_string(sandbox, "trafficAccessToken"));
    add_header(&list, "Content-Type", request->json ? "application/json" : NULL);
    for (const char *const *line = request->headers; line && *line; line++)
        list = curl_slist_append(list, *line);
    return list;
}

static void set_request(exchange *x, const struct curl_slist *headers, span body)
{
    CURL *easy = x->connection->easy;
    AUTO_FREE char *url = xasprintf("%s%s", x->connection->address->url, x->request->path);
    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, x->request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "cellbridge/" CELLBRIDGE_VERSION);
    /* A proxy named in the environment must not be handed the key. */
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, x);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_reply_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, x);
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));

    if (x->request->read_body) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_request_bytes);
        curl_easy_setopt(easy, CURLOPT_READDATA, x);
    } else if (body.data) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.data);
    }
}

static CURLcode run_exchange(exchange *x)
{
    CURLM *multi = x->connection->multi;
    int running = 1;
    while (curl_multi_perform(multi, &running) == CURLM_OK && running) {
        if (x->request->is_cancelled && x->request->is_cancelled(x->request->data)) {
            x->ended_by_caller = true;
            error_format(x->err, ERR_INTERNAL, "interrupted");
            return CURLE_ABORTED_BY_CALLBACK;
        }
        curl_multi_poll(multi, NULL, 0, CANCEL_POLL_MS, NULL);
    }
    int left;
    const CURLMsg *done = curl_multi_info_read(multi, &left);
    return done ? done->data.result : CURLE_FAILED_INIT;
}

static error_code code_of_status(long status)
{
    static const struct {
        long status;
        error_code code;
    } codes[] = {
        {400, ERR_INVALID},   {401, ERR_UNAUTHENTICATED}, {403, ERR_DENIED},
        {404, ERR_NOT_FOUND}, {409, ERR_CONFLICT},        {413, ERR_TOO_LARGE},
        {429, ERR_BUSY},      {501, ERR_UNSUPPORTED},     {507, ERR_NO_SPACE},
    };
    for (size_t i = 0; i < ARRAY_LEN(codes); i++) {
        if (codes[i].status == status)
            return codes[i].code;
    }
    return ERR_INTERNAL;
}

static bool explain_refusal(const exchange *x, long status)
{
    AUTO_JSON json_t *body = json_parse_object(buffer_span(&x->refusal), NULL);
    const char *message = json_get_string(body, "message");
    if (message)
        return error_set(x->err, code_of_status(status), "%s", message);
    /* Without a message this is a proxy speaking, perhaps for a bridge that is restarting. */
    return error_set(x->err, status >= 502 ? ERR_UNAVAILABLE : code_of_status(status),
                     "%s answered with HTTP status %ld", x->connection->address->url, status);
}

bool connection_send(connection *c, const client_request *request, error *err)
{
    AUTO_BUFFER buffer json = {0};
    if (request->json)
        json_write(&json, request->json);
    exchange x = {.connection = c, .request = request, .err = err};
    struct curl_slist *headers = request_headers(c, request);
    set_request(&x, headers, request->json ? buffer_span(&json) : request->bytes);

    json_object_clear(c->reply_headers);
    curl_multi_add_handle(c->multi, c->easy);
    CURLcode outcome = run_exchange(&x);
    curl_multi_remove_handle(c->multi, c->easy);
    curl_slist_free_all(headers);

    long status = reply_status(c);
    if (is_refused(&x))
        explain_refusal(&x, status);
    else if (outcome != CURLE_OK && !x.ended_by_caller)
        error_format(err, ERR_UNAVAILABLE, "%s the bridge at %s: %s",
                     status ? "lost" : "cannot reach", c->address->url,
                     curl_easy_strerror(outcome));
    buffer_release(&x.refusal);
    return outcome == CURLE_OK && !is_refused(&x);
}

char *client_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = xstrdup(escaped);
    curl_free(escaped);
    return copy;
}
