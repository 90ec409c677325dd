/* cellbridge-cluster: a node's way to the database, the bucket and the other nodes. It has a thread
 * for each of the server's channels, and ends with the server. See protocol/cluster.h. */
#include "base/alloc.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/privilege.h"
#include "cluster/copies.h"
#include "cluster/copy_index.h"
#include "cluster/database.h"
#include "cluster/handshake.h"
#include "cluster/shelver.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "protocol/cluster.h"

#include <grp.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sodium.h>
#include <sys/prctl.h>

enum { LEAST_KEY_LEN = 32, MAX_HANDSHAKES = 256, STACK_BYTES = MIB, ACCEPT_REST_US = 10 * 1000 };

/* Only the first call changes any of it. */
typedef struct {
    const char *database_url;
    const char *key;
    unsigned char link_key[HANDSHAKE_KEY_BYTES];
    bucket_settings *bucket;
    bool is_checked;
    char *template_store;
    int shelver;
    error failure; /* of reading these */
} node_settings;

typedef struct {
    node_settings *node;
    int channel;
    database db;
    const json_t *request;
    fd_list given;
    fd_list returned;
} call;

static void spawn(void *(*run)(void *data), void *data)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Sandboxes can use up the pod's processes for a moment, and the lease outlasts that. */
    while (pthread_create(&(pthread_t){0}, &attributes, run, data) != 0)
        usleep(ACCEPT_REST_US);
    pthread_attr_destroy(&attributes);
}

/* Each use of the cluster's key has a key of its own. */
static char *derive(const node_settings *node, const char *use, char hex[BUCKET_HASH_SIZE])
{
    crypto_auth_hmacsha256_state state;
    unsigned char key[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)node->key, strlen(node->key));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)use, strlen(use));
    crypto_auth_hmacsha256_final(&state, key);
    return sodium_bin2hex(hex, BUCKET_HASH_SIZE, key, sizeof key);
}

static void add_addresses(json_t *addresses, const char *host)
{
    AUTO_FREE char *bare = host && *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : NULL;
    struct addrinfo *found;
    if (!host || !*host ||
        getaddrinfo(bare ?: host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        return;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        char text[NI_MAXHOST];
        if (!getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0,
                         NI_NUMERICHOST))
            json_array_append_new(addresses, json_stringn(text, strcspn(text, "%")));
    }
    freeaddrinfo(found);
}

static json_t *check(call *c, error *err)
{
    node_settings *node = c->node;
    char hex[BUCKET_HASH_SIZE];
    AUTO_FREE char *id = database_prepare(&c->db, derive(node, "check", hex), err);
    if (!id)
        return NULL;
    /* Two clusters may be given the same bucket. */
    if (!TAKE_VALUE(node->is_checked, true))
        bucket_settings_enter(node->bucket, id);
    AUTO_BUCKET bucket *b = bucket_new(node->bucket);
    if (!bucket_check(b, err))
        return NULL;
    json_t *addresses = json_array();
    add_addresses(addresses, database_address(&c->db));
    add_addresses(addresses, bucket_settings_host(node->bucket));
    add_addresses(addresses, getenv("KUBERNETES_SERVICE_HOST"));
    return json_pack("{ss ss ss so}", "id", id, "key", derive(node, "server", hex),
                     "template_store", node->template_store, "addresses", addresses);
}

static json_t *query(call *c, error *err)
{
    return database_query(&c->db, c->request, c->channel, err) ? json_object() : NULL;
}

static const char *holder_of(const call *c, error *err)
{
    const char *holder = json_get_string(c->request, "holder");
    if (copy_is_holder(holder) && !span_starts_with(span_of(holder), SHELVER_GROUP))
        return holder;
    error_format(err, ERR_INVALID, "the request names no folder of the bucket");
    return NULL;
}

static json_t *store(call *c, error *err)
{
    AUTO_BUCKET bucket *b = bucket_new(c->node->bucket);
    const char *holder = holder_of(c, err);
    return holder ? copies_store(b, holder, json_get_string(c->request, "previous"),
                                 json_get_string(c->request, "base"), c->given.fds[0], err)
                  : NULL;
}

static json_t *fetch(call *c, error *err)
{
    AUTO_BUCKET bucket *b = bucket_new(c->node->bucket);
    return copies_fetch(b, json_get_string(c->request, "copy"), c->given.fds[0], err);
}

static json_t *sweep(call *c, error *err)
{
    AUTO_BUCKET bucket *b = bucket_new(c->node->bucket);
    const char *holder = holder_of(c, err);
    return holder ? copies_sweep(b, holder, json_get_string(c->request, "copy"), err) : NULL;
}

static json_t *publish(call *c, error *err)
{
    AUTO_BUCKET bucket *b = bucket_new(c->node->bucket);
    return shelver_publish(c->node->shelver, b, c->request, err);
}

static json_t *install(call *c, error *err)
{
    AUTO_BUCKET bucket *b = bucket_new(c->node->bucket);
    return shelver_install(c->node->shelver, b, c->request, err);
}

static json_t *dial(call *c, error *err)
{
    int socket = handshake_dial(c->node->link_key, json_get_string(c->request, "node") ?: "",
                                json_get_string(c->request, "address") ?: "", err);
    c->returned = (fd_list){{socket}, socket >= 0};
    return socket >= 0 ? json_object() : NULL;
}

typedef struct {
    const call *call;
    sem_t room;
    pthread_mutex_t sending;
} doorway;

typedef struct {
    doorway *door;
    int socket;
} visitor;

static void *greet(void *data)
{
    AUTO_FREE visitor *v = data;
    AUTO_FD int socket = v->socket;
    const call *c = v->door->call;
    if (handshake_answer(c->node->link_key, json_get_string(c->request, "node") ?: "", socket)) {
        pthread_mutex_lock(&v->door->sending);
        frame_send_json(c->channel, FRAME_JSON, NULL, &(fd_list){{socket}, 1}, NULL);
        pthread_mutex_unlock(&v->door->sending);
    }
    sem_post(&v->door->room);
    return NULL;
}

static json_t *accept_nodes(call *c, error *err)
{
    if (c->given.count != 1) {
        error_format(err, ERR_INVALID, "the request has no listening socket");
        return NULL;
    }
    doorway door = {c, .sending = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&door.room, 0, MAX_HANDSHAKES);
    for (;;) {
        poll(&(struct pollfd){c->given.fds[0], POLLIN, 0}, 1, -1);
        int socket = accept4(c->given.fds[0], NULL, NULL, SOCK_CLOEXEC);
        if (socket < 0) {
            usleep(ACCEPT_REST_US);
            continue;
        }
        sem_wait(&door.room);
        visitor *v = xalloc(sizeof *v);
        *v = (visitor){&door, socket};
        spawn(greet, v);
    }
}

static json_t *dispatch(call *c, error *err)
{
    static const struct {
        const char *name;
        json_t *(*answer)(call *c, error *err);
    } calls[] = {
        {CLUSTER_CHECK, check},     {CLUSTER_QUERY, query}, {CLUSTER_STORE, store},
        {CLUSTER_FETCH, fetch},     {CLUSTER_SWEEP, sweep}, {CLUSTER_PUBLISH, publish},
        {CLUSTER_INSTALL, install}, {CLUSTER_DIAL, dial},   {CLUSTER_ACCEPT, accept_nodes},
    };
    if (c->node->failure.code != ERR_NONE) {
        *err = c->node->failure;
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        if (strcmp(calls[i].name, json_get_string(c->request, "op") ?: "") == 0)
            return calls[i].answer(c, err);
    }
    error_format(err, ERR_UNSUPPORTED, CLUSTER_PROGRAM " has no such call");
    return NULL;
}

/* A batch of writes has more values than json_parse takes. */
static void *serve_channel(void *data)
{
    AUTO_FREE call *c = data;
    for (AUTO_FRAME frame f = {0}; frame_receive(c->channel, CLUSTER_MAX_FRAME_BYTES, &f, NULL);) {
        AUTO_JSON json_t *request = json_loadb(f.payload.data, f.payload.len, JSON_ALLOW_NUL, NULL);
        c->request = request;
        c->given = (fd_list){{f.fds.count > 0 ? TAKE_FD(f.fds.fds[0]) : -1}, f.fds.count > 0};
        error err = {0};
        AUTO_JSON json_t *result = dispatch(c, &err);
        fd_list_close(&c->given);
        if (result)
            frame_send_json(c->channel, FRAME_END, result, &c->returned, NULL);
        else
            frame_send_error(c->channel, &err);
        fd_list_close(&c->returned);
    }
    database_close(&c->db);
    close(c->channel);
    return NULL;
}

static bool leave_privilege(error *err)
{
    return (identity_has_slots()
                ? (setgroups(0, NULL) == 0 || error_errno(err, errno, "leave root's groups")) &&
                      privilege_drop(IDENTITY_CLUSTER_ID, IDENTITY_CLUSTER_ID, 0, err)
                : privilege_drop_own(err)) &&
           (prctl(PR_SET_DUMPABLE, 0) == 0 || error_errno(err, errno, "hide the credentials"));
}

static bool prepare(node_settings *node, error *err)
{
    AUTO_FREE char *store = paths_template_dir();
    node->template_store = realpath(store, NULL) ?: TAKE(store);
    /* libpq looks for certificates in the home folder, and fails on one that it cannot enter. */
    if (identity_has_slots())
        setenv("HOME", "/nonexistent", 1);
    if ((node->shelver = shelver_start(err)) < 0 || !leave_privilege(err))
        return false;
    node->database_url = getenv(CLUSTER_DATABASE_VARIABLE) ?: "";
    node->key = getenv(CLUSTER_KEY_VARIABLE) ?: "";
    if (!*node->database_url)
        return error_set(err, ERR_INVALID, "set " CLUSTER_DATABASE_VARIABLE " to PostgreSQL's URL");
    if (strlen(node->key) < LEAST_KEY_LEN)
        return error_set(err, ERR_INVALID,
                         "set " CLUSTER_KEY_VARIABLE
                         " to %d or more random characters, the same on "
                         "every node",
                         LEAST_KEY_LEN);
    char hex[BUCKET_HASH_SIZE];
    sodium_hex2bin(node->link_key, sizeof node->link_key, derive(node, "link", hex),
                   BUCKET_HASH_SIZE - 1, NULL, NULL, NULL);
    return (node->bucket = bucket_settings_read(err)) != NULL;
}

int main(void)
{
    static node_settings node;
    if (isatty(STDIN_FILENO)) {
        fputs("This program is started by `cellbridge serve --node-address`.\n", stderr);
        return 2;
    }
    /* A signal for the server's group must leave it able to drain. */
    if (setsid() < 0 || sodium_init() < 0)
        return 1;
    process_reset_signals();
    signal(SIGPIPE, SIG_IGN);
    prepare(&node, &node.failure);
    for (char byte;;) {
        AUTO_FD_LIST fd_list fds = {0};
        if (unix_socket_receive(STDIN_FILENO, &byte, 1, &fds) <= 0)
            _exit(0);
        if (fds.count != 1)
            continue;
        call *c = xalloc(sizeof *c);
        *c = (call){&node, TAKE_FD(fds.fds[0]), .db.url = node.database_url};
        spawn(serve_channel, c);
    }
}
