#include "cluster/handshake.h"

#include "base/alloc.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <string.h>

#define GREETING "cellbridge node 1"

enum { NONCE_BYTES = 32, PROOF_BYTES = crypto_auth_BYTES, TIMEOUT_S = 3, NODE_SIZE = 32 };

/* What a proof covers. */
typedef struct {
    char greeting[sizeof GREETING];
    unsigned char dialler_nonce[NONCE_BYTES];
    unsigned char answerer_nonce[NONCE_BYTES];
    char answerer[NODE_SIZE];
    char prover;
} transcript;

enum { OPENING_BYTES = offsetof(transcript, answerer_nonce), DIALLER = 'd', ANSWERER = 'a' };

static bool put(int socket, const void *bytes, size_t len)
{
    return send(socket, bytes, len, MSG_NOSIGNAL) == (ssize_t)len;
}

static bool take(int socket, void *bytes, size_t len)
{
    return recv(socket, bytes, len, MSG_WAITALL) == (ssize_t)len;
}

static bool prove(int socket, const unsigned char *key, transcript t, char prover)
{
    unsigned char proof[PROOF_BYTES];
    t.prover = prover;
    crypto_auth(proof, (const unsigned char *)&t, sizeof t, key);
    return put(socket, proof, sizeof proof);
}

static bool verify(int socket, const unsigned char *key, transcript t, char prover)
{
    unsigned char proof[PROOF_BYTES];
    t.prover = prover;
    return take(socket, proof, sizeof proof) &&
           crypto_auth_verify(proof, (const unsigned char *)&t, sizeof t, key) == 0;
}

static void set_options(int socket)
{
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static int connect_to(const char *address)
{
    const char *colon = strrchr(address, ':');
    size_t brackets = *address == '[';
    if (!colon || (size_t)(colon - address) <= 2 * brackets)
        return -1;
    AUTO_FREE char *host = xstrndup(address + brackets, (size_t)(colon - address) - 2 * brackets);
    struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(host, colon + 1, &hints, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        set_options(fd);
    if (fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        fd_close(&fd);
    freeaddrinfo(found);
    return fd;
}

int handshake_dial(const unsigned char *key, const char *node, const char *address, error *err)
{
    transcript t = {.greeting = GREETING};
    snprintf(t.answerer, sizeof t.answerer, "%s", node);
    randombytes_buf(t.dialler_nonce, NONCE_BYTES);
    AUTO_FD int fd = connect_to(address);
    if (fd >= 0 && put(fd, &t, OPENING_BYTES) && take(fd, t.answerer_nonce, NONCE_BYTES) &&
        verify(fd, key, t, ANSWERER) && prove(fd, key, t, DIALLER) &&
        fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        return TAKE_FD(fd);
    error_format(err, ERR_OUTAGE, "node %s %s; try again shortly", node,
                 fd < 0 ? "cannot be reached" : "did not prove who it is");
    return -1;
}

bool handshake_answer(const unsigned char *key, const char *node, int socket)
{
    transcript t = {0};
    snprintf(t.answerer, sizeof t.answerer, "%s", node);
    randombytes_buf(t.answerer_nonce, NONCE_BYTES);
    set_options(socket);
    return take(socket, &t, OPENING_BYTES) && memcmp(t.greeting, GREETING, sizeof GREETING) == 0 &&
           put(socket, t.answerer_nonce, NONCE_BYTES) && prove(socket, key, t, ANSWERER) &&
           verify(socket, key, t, DIALLER) && fcntl(socket, F_SETFL, O_NONBLOCK) == 0;
}
