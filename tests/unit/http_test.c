/* The HTTP server, driven through real sockets on its own loop. */
#include "base/alloc.h"
#include "base/buffer.h"
#include "base/dir.h"
#include "server/http/bounds.h"
#include "server/http/websocket.h"
#include "unit.h"

#include <poll.h>
#include <sys/resource.h>

enum { PATIENCE_MS = 30 * 1000, MAX_BODY = 100 };

typedef struct {
    uv_loop_t loop;
    http_server *server;
    http_request *held; /* the latest request to /hold */
    websocket *socket;
    size_t body_len;
    int body_ends, drains, disconnects;
    int client;
    buffer received;
    bool client_saw_end;
} fixture;

static void turn(fixture *f)
{
    struct pollfd loop = {.fd = uv_backend_fd(&f->loop), .events = POLLIN};
    poll(&loop, 1, 1);
    uv_run(&f->loop, UV_RUN_NOWAIT);
}

static void receive(fixture *f)
{
    ssize_t got = recv(f->client, buffer_reserve(&f->received, MIB), MIB, MSG_DONTWAIT);
    f->received.len += got > 0 ? (size_t)got : 0;
    f->client_saw_end |= got == 0;
}

#define RUN_UNTIL(f, condition)                                                                    \
    for (uint64_t start_ms = uv_now(&(f)->loop); !(condition); turn(f))                            \
    assert_true(uv_now(&(f)->loop) - start_ms < PATIENCE_MS)

static bool has_received(fixture *f, const char *text)
{
    receive(f);
    return f->received.len && memmem(f->received.data, f->received.len, text, strlen(text));
}

static void expect(fixture *f, const char *text)
{
    RUN_UNTIL(f, has_received(f, text));
}

static void expect_end(fixture *f)
{
    RUN_UNTIL(f, (receive(f), f->client_saw_end));
}

static void send_bytes(fixture *f, span bytes)
{
    assert_int_equal(send(f->client, bytes.data, bytes.len, MSG_NOSIGNAL), bytes.len);
}

static void send_text(fixture *f, const char *text)
{
    send_bytes(f, span_of(text));
}

static void on_body(void *data, span bytes)
{
    ((fixture *)data)->body_len += bytes.len;
}

static void on_body_end(void *data)
{
    ((fixture *)data)->body_ends++;
}

static void on_drain(void *data)
{
    ((fixture *)data)->drains++;
}

static void on_disconnect(void *data)
{
    ((fixture *)data)->disconnects++;
}

static void echo_body(http_request *request, span body, void *data)
{
    (void)data;
    http_reply(request, 200, "text/plain", body);
}

static void echo_message(void *data, websocket_kind kind, span message)
{
    websocket_send(((fixture *)data)->socket, kind, message);
}

static void handle(http_request *request, void *data)
{
    static const http_events held = {on_body, on_body_end, on_drain, on_disconnect};
    static const websocket_events echo = {echo_message, on_drain, on_disconnect};
    static const char *const allowed[] = {"https://bridge.example", NULL};
    fixture *f = data;
    error err;
    if (!http_check_origin(request, allowed, &err)) {
        http_reply_error(request, 403, "%s", err.message);
    } else if (http_match(request, "/echo")) {
        http_read_body(request, MAX_BODY, echo_body, NULL);
    } else if (http_match(request, "/hold")) {
        f->held = request;
        http_watch(request, &held, f);
    } else if (http_match(request, "/socket")) {
        f->socket = websocket_accept(request, "chat", MAX_BODY, &echo, f);
    } else if (http_match(request, "/name/{id}/{rest...}")) {
        http_reply_error(request, 418, "%s|%s|%s", http_param(request, "id"),
                         http_param(request, "rest"), http_query(request, "q"));
    } else {
        http_reply_error(request, 404, "no such route");
    }
}

static int dial(const fixture *f)
{
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", http_server_port(f->server), &address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static void reconnect(fixture *f)
{
    fd_close(&f->client);
    buffer_clear(&f->received);
    f->client_saw_end = false;
    f->client = dial(f);
}

static http_server *listen_on(fixture *f, const char *address, error *err)
{
    listener bound;
    return listener_open(&bound, address, err) ? http_server_new(&f->loop, bound, handle, f, err)
                                               : NULL;
}

static int set_up(void **state)
{
    fixture *f = *state = xalloc(sizeof *f);
    uv_loop_init(&f->loop);
    f->server = listen_on(f, "localhost:0", NULL);
    f->client = dial(f);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE fixture *f = *state;
    fd_close(&f->client);
    http_server_free(f->server);
    uv_run(&f->loop, UV_RUN_DEFAULT);
    buffer_release(&f->received);
    return uv_loop_close(&f->loop);
}

static void hold(fixture *f, const char *rest)
{
    f->held = NULL;
    send_text(f, "POST /hold HTTP/1.1\r\n");
    send_text(f, rest);
    RUN_UNTIL(f, f->held);
}

static void pipelined_requests_share_a_connection(void **state)
{
    fixture *f = *state;
    send_text(f, "POST /echo HTTP/1.1\r\nContent-Length: 5\r\n\r\nfirst"
                 "POST /missing HTTP/1.1\r\nContent-Length: 6\r\n\r\nunread"
                 "POST //echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                 "2\r\nth\r\n3\r\nird\r\n0\r\n\r\n");
    expect(f, "\r\n\r\nfirst");
    expect(f, "{\"code\":404,\"message\":\"no such route\"}");
    expect(f, "\r\n\r\nthird");
    assert_false(has_received(f, "close"));
}

static void a_client_that_closes_its_half_still_gets_a_prompt_reply(void **state)
{
    fixture *f = *state;
    send_text(f, "POST /echo HTTP/1.1\r\nContent-Length: 3\r\n\r\nbye");
    shutdown(f->client, SHUT_WR);
    expect(f, "bye");
    expect_end(f);
}

static void segments_are_decoded_after_the_path_is_split(void **state)
{
    fixture *f = *state;
    send_text(f, "GET /name/a%2Fb/c/d%20e?x&q=1+%2B2&q=3 HTTP/1.1\r\n\r\n");
    expect(f, "a/b|c/d e|1 +2");
}

static void bad_requests_are_refused_with_the_cause(void **state)
{
    static const struct {
        const char *request, *status, *cause;
    } cases[] = {
        {"GET /name/a%00b/c HTTP/1.1\r\n\r\n", " 400 ", "NUL"},
        {"GET http://elsewhere/ HTTP/1.1\r\n\r\n", " 400 ", "must be a path"},
        {"POST /echo HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", " 400 ",
         "not more"},
        {"POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", " 400 ", "chunked"},
        {"POST /echo HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n", " 413 ", "100 bytes"},
        {"POST /missing HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", " 404 ", "no such"},
        {"GET /socket HTTP/1.1\r\n\r\n", " 400 ", "WebSocket handshake"},
    };
    fixture *f = *state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        reconnect(f);
        send_text(f, cases[i].request);
        expect(f, cases[i].status);
        expect(f, cases[i].cause);
    }
}

static void oversized_headers_and_chunked_bodies_are_refused(void **state)
{
    fixture *f = *state;
    AUTO_FREE char *head =
        xasprintf("GET /echo HTTP/1.1\r\nA: %0*d\r\n\r\n", HTTP_MAX_HEAD_BYTES, 0);
    send_text(f, head);
    expect(f, "\"code\":431");

    reconnect(f);
    AUTO_FREE char *body = xasprintf(
        "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%0*d\r\n0\r\n\r\n",
        MAX_BODY + 1, MAX_BODY + 1, 0);
    send_text(f, body);
    expect(f, "\"code\":413");
}

static void only_own_and_allowed_origins_pass(void **state)
{
    static const struct {
        const char *host, *origin, *status;
    } cases[] = {
        {"127.0.0.1:1", "http://127.0.0.1:1", " 200 "},
        {"localhost:1", "http://localhost:1", " 200 "},
        {"[::1]:1", "http://[::1]:1", " 200 "},
        {"127.0.0.1:1", "https://bridge.example", " 200 "},
        {"127.0.0.1:1", "http://127.0.0.1:2", " 403 "},
        {"127.0.0.1:1", "null", " 403 "},
        {"localhost:1", "http://80-abc.sandbox.localhost:1", " 403 "},
        {"rebound.example:1", "http://rebound.example:1", " 403 "},
        {"127.0.0.1.example:1", "http://127.0.0.1.example:1", " 403 "},
    };
    fixture *f = *state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *request = xasprintf("POST /echo HTTP/1.1\r\nHost: %s\r\norigin: %s\r\n\r\n",
                                            cases[i].host, cases[i].origin);
        reconnect(f);
        send_text(f, request);
        expect(f, "\r\n\r\n");
        assert_true(has_received(f, cases[i].status));
    }
}

static void a_paused_body_pushes_back_and_then_arrives_whole(void **state)
{
    static const char block[64 * KIB];
    const size_t total = 32 * MIB;
    fixture *f = *state;
    hold(f, "Content-Length: 33554432\r\n\r\n");
    size_t sent = 0;
    for (ssize_t n; (n = send(f->client, block, sizeof block, MSG_DONTWAIT)) > 0; turn(f))
        sent += (size_t)n;
    assert_true(sent < total);
    assert_int_equal(f->body_len, 0);

    http_body_resume(f->held);
    while (sent < total) {
        span rest = span_head((span){block, sizeof block}, total - sent);
        ssize_t n = send(f->client, rest.data, rest.len, MSG_DONTWAIT);
        sent += n > 0 ? (size_t)n : 0;
        turn(f);
    }
    RUN_UNTIL(f, f->body_ends);
    assert_int_equal(f->body_len, total);
    http_reply_empty(f->held, 204);
    expect(f, " 204 ");
}

static void a_refusal_reaches_a_client_in_mid_upload(void **state)
{
    fixture *f = *state;
    hold(f, "Content-Length: 1000000000\r\n\r\nsome");
    http_body_resume(f->held);
    RUN_UNTIL(f, f->body_len == 4);
    http_add_header(f->held, "Injected", "a\r\nSecond: b");
    http_reply_error(f->held, 507, "disk full");
    expect_end(f);
    assert_true(has_received(f, "{\"code\":507,\"message\":\"disk full\"}"));
    assert_false(has_received(f, "Second"));
}

static void an_upload_that_breaks_off_with_its_last_data_is_noticed(void **state)
{
    fixture *f = *state;
    hold(f, "Content-Length: 10\r\n\r\n");
    http_body_resume(f->held);
    send_text(f, "half");
    fd_close(&f->client);
    RUN_UNTIL(f, f->disconnects);
    assert_int_equal(f->body_ends, 0);
    assert_string_equal(http_header(f->held, "content-length"), "10");
    http_reply_empty(f->held, 204);
}

/* Both ends of each connection are among them. */
static int count_open_fds(void)
{
    AUTO_DIR DIR *listing = opendir("/proc/self/fd");
    int count = 0;
    while (dir_next(listing))
        count++;
    return count;
}

static void a_disconnect_is_noticed_while_a_stream_is_silent(void **state)
{
    fixture *f = *state;
    hold(f, "\r\n");
    int fds_before = count_open_fds();
    http_stream_begin(f->held, 200, NULL, HTTP_UNKNOWN_LENGTH);
    expect(f, "chunked\r\n");
    fd_close(&f->client);
    RUN_UNTIL(f, f->disconnects);
    http_stream_write(f->held, SPAN("too late"));
    http_stream_end(f->held);
    RUN_UNTIL(f, count_open_fds() == fds_before - 2);
    assert_int_equal(f->disconnects, 1);
}

static void only_an_ended_stream_has_a_final_chunk(void **state)
{
    fixture *f = *state;
    hold(f, "\r\n");
    http_stream_begin(f->held, 200, NULL, HTTP_UNKNOWN_LENGTH);
    http_stream_write(f->held, SPAN("whole"));
    expect(f, "whole\r\n");
    http_stream_end(f->held);
    expect(f, "whole\r\n0\r\n\r\n");

    /* The library cleans up after its oldest connection unasked, so this must be a second one. */
    AUTO_FD int older = TAKE_FD(f->client);
    reconnect(f);
    hold(f, "\r\n");
    http_stream_begin(f->held, 200, NULL, HTTP_UNKNOWN_LENGTH);
    http_stream_write(f->held, SPAN("part"));
    int fds_before = count_open_fds();
    http_abort(f->held);
    expect_end(f);
    assert_true(has_received(f, "part\r\n"));
    assert_false(has_received(f, "part\r\n0"));
    RUN_UNTIL(f, count_open_fds() == fds_before - 1);
}

static void a_stream_that_ends_before_it_leaves_is_sent_whole(void **state)
{
    fixture *f = *state;
    hold(f, "\r\n");
    http_stream_begin(f->held, 200, NULL, HTTP_UNKNOWN_LENGTH);
    http_stream_write(f->held, SPAN("short"));
    http_stream_end(f->held);
    expect(f, "\r\n\r\nshort");
    assert_true(has_received(f, "Content-Length: 5\r\n"));
}

static void a_full_stream_drains_as_the_client_reads(void **state)
{
    static const char block[MIB];
    fixture *f = *state;
    hold(f, "\r\n");
    http_stream_begin(f->held, 200, NULL, 16 * MIB + 3);
    for (int i = 0; i < 16; i++, turn(f))
        http_stream_write(f->held, (span){block, sizeof block});
    assert_true(http_stream_full(f->held));
    f->drains = 0;
    RUN_UNTIL(f, (receive(f), f->drains));
    assert_false(http_stream_full(f->held));
    http_stream_write(f->held, SPAN("end"));
    expect(f, "end");
    assert_int_equal(f->disconnects, 0);
    http_stream_end(f->held);
}

static void freeing_the_server_tells_unfinished_requests(void **state)
{
    fixture *f = *state;
    hold(f, "\r\n");
    http_server_free(TAKE(f->server));
    RUN_UNTIL(f, f->disconnects);
    expect_end(f);
    http_abort(f->held);
}

static void start_slow_upload(fixture *f)
{
    reconnect(f);
    send_text(f, "POST /echo HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n");
    expect(f, " 100 ");
}

static void a_crowded_server_evicts_the_idle_and_refuses_past_the_busy(void **state)
{
    enum { ROOM = 100 };
    fixture *f = *state;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    http_server_free(f->server);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ROOM * HTTP_FDS_PER_CONNECTION, usual.rlim_max});
    f->server = listen_on(f, "127.0.0.1:0", NULL);
    setrlimit(RLIMIT_NOFILE, &usual);

    AUTO_FD int idle = dial(f);
    int busy[ROOM];
    for (int i = 0; i < ROOM; i++) {
        start_slow_upload(f);
        busy[i] = TAKE_FD(f->client);
    }
    assert_int_equal(recv(idle, &(char){0}, 1, MSG_DONTWAIT), 0);
    reconnect(f);
    expect(f, "\"code\":503");
    for (int i = 0; i < ROOM; i++)
        close(busy[i]);
}

static void open_websocket(fixture *f)
{
    send_text(f,
              "GET /socket HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"
              "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n");
    expect(f, "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
              "Sec-WebSocket-Protocol: chat\r\n\r\n");
}

static void a_websocket_joins_fragments_and_answers_pings(void **state)
{
    fixture *f = *state;
    open_websocket(f);
    send_bytes(f, SPAN("\x01\x82\0\0\0\0hi"
                       "\x89\x81\0\0\0\0?"
                       "\x80\x81\0\0\0\0!"));
    expect(f, "\x8a\x01?");
    expect(f, "\x81\x03hi!");
    websocket_close(f->socket, WEBSOCKET_POLICY, "no");
    expect(f, "\x88\x04\x03\xf0no");
    expect_end(f);
}

static void an_oversized_websocket_message_closes_it(void **state)
{
    fixture *f = *state;
    open_websocket(f);
    send_bytes(f, SPAN("\x82\xfe\x01\x00\0\0\0\0the start"));
    RUN_UNTIL(f, f->disconnects);
    websocket_close(f->socket, WEBSOCKET_NORMAL, "");
    expect(f, "\x88\x02\x03\xf1");
}

static void a_bad_or_taken_address_is_named(void **state)
{
    fixture *f = *state;
    error err;
    assert_null(listen_on(f, "127.0.0.1:70000", &err));
    assert_non_null(strstr(err.message, "expected IPV4:PORT"));
    const char *taken = http_server_url(f->server) + strlen("http://");
    assert_null(listen_on(f, taken, &err));
    assert_non_null(strstr(err.message, "in use"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pipelined_requests_share_a_connection),
        TEST(a_client_that_closes_its_half_still_gets_a_prompt_reply),
        TEST(segments_are_decoded_after_the_path_is_split),
        TEST(bad_requests_are_refused_with_the_cause),
        TEST(oversized_headers_and_chunked_bodies_are_refused),
        TEST(only_own_and_allowed_origins_pass),
        TEST(a_paused_body_pushes_back_and_then_arrives_whole),
        TEST(a_refusal_reaches_a_client_in_mid_upload),
        TEST(an_upload_that_breaks_off_with_its_last_data_is_noticed),
        TEST(a_disconnect_is_noticed_while_a_stream_is_silent),
        TEST(only_an_ended_stream_has_a_final_chunk),
        TEST(a_stream_that_ends_before_it_leaves_is_sent_whole),
        TEST(a_full_stream_drains_as_the_client_reads),
        TEST(freeing_the_server_tells_unfinished_requests),
        TEST(a_crowded_server_evicts_the_idle_and_refuses_past_the_busy),
        TEST(a_websocket_joins_fragments_and_answers_pings),
        TEST(an_oversized_websocket_message_closes_it),
        TEST(a_bad_or_taken_address_is_named),
    };
    return RUN_TESTS(tests);
}
