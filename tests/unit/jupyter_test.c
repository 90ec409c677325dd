/* The wire: framing, signatures, replays, connection files and real sockets. */
#include "base/id.h"
#include "jupyter/channel.h"
#include "jupyter/frames.h"
#include "jupyter/replay_guard.h"
#include "unit.h"

#include <poll.h>
#include <stdio.h>

#define HEADER SPAN("{\"msg_id\":\"a\",\"msg_type\":\"execute_request\"}")

enum { MAX_TEST_FRAMES = 16, WAIT_MS = 60 * 1000 };

typedef struct {
    buffer copies[MAX_TEST_FRAMES];
    span frames[MAX_TEST_FRAMES];
    size_t count;
    bool ended;
} wire;

static bool collect(void *data, span frame, bool last)
{
    wire *w = data;
    assert_false(w->ended);
    buffer_add(&w->copies[w->count], frame);
    w->frames[w->count] = buffer_span(&w->copies[w->count]);
    w->count++;
    w->ended = last;
    return true;
}

static void wire_release(wire *w)
{
    for (size_t i = 0; i < MAX_TEST_FRAMES; i++)
        buffer_release(&w->copies[i]);
}

static span random_slice(unsigned *seed, span pool, size_t min_len)
{
    return span_head(span_after(pool, rand_r(seed) % 1000), min_len + rand_r(seed) % 300);
}

static void assert_same_frames(const span *a, const span *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_true(span_equal(a[i], b[i]));
}

static void any_message_survives_framing_and_any_flipped_bit_is_refused(void **state)
{
    (void)state;
    unsigned seed = 1;
    char bytes[2048];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)rand_r(&seed);
    span pool = {bytes, sizeof bytes};
    session *s = session_new("key");
    for (int round = 0; round < 2000; round++) {
        span extra[6];
        for (size_t i = 0; i < ARRAY_LEN(extra); i++)
            extra[i] = random_slice(&seed, pool, 0);
        message_parts sent = {
            .routes = extra,
            .route_count = rand_r(&seed) % 4,
            .header = HEADER,
            .metadata = random_slice(&seed, pool, 1),
            .content = random_slice(&seed, pool, 1),
            .buffers = extra + 3,
            .buffer_count = rand_r(&seed) % 4,
        };
        AUTO(wire_release) wire w = {0};
        assert_true(frames_join(s, &sent, collect, &w) && w.ended);

        message_parts parts;
        span signature;
        assert_true(frames_split(s, w.frames, w.count, &parts, &signature, NULL));
        AUTO_MESSAGE message *copy = message_new(&parts, NULL);
        const message_parts *got = message_get_parts(copy);
        assert_int_equal(got->route_count, sent.route_count);
        assert_int_equal(got->buffer_count, sent.buffer_count);
        assert_same_frames(got->routes, sent.routes, sent.route_count);
        assert_same_frames(got->buffers, sent.buffers, sent.buffer_count);
        assert_true(span_equal(got->metadata, sent.metadata));
        assert_true(span_equal(got->content, sent.content));

        buffer *victim = &w.copies[sent.route_count + rand_r(&seed) % 6];
        ((unsigned char *)victim->data)[rand_r(&seed) % victim->len] ^= 1 << rand_r(&seed) % 8;
        assert_false(frames_split(s, w.frames, w.count, &parts, &signature, NULL));
    }
    session_free(s);
}

static void signature_is_the_hmac_of_rfc_4231(void **state)
{
    (void)state;
    session *s = session_new("Jefe");
    message_parts parts = {.header = SPAN("what do "),
                           .parent = SPAN("ya want "),
                           .metadata = SPAN("for "),
                           .content = SPAN("nothing?")};
    char signature[SESSION_SIGNATURE_SIZE];
    session_sign(s, &parts, signature);
    assert_string_equal(signature,
                        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    assert_false(session_verify(s, &parts, SPAN(""), NULL));
    session_free(s);
}

static void a_large_content_is_signed_as_the_same_bytes_elsewhere_are(void **state)
{
    (void)state;
    static const char bulk[100 * 1000] = "large";
    session *s = session_new("key");
    span none = SPAN("");
    span bytes = {bulk, sizeof bulk};
    char as_content[SESSION_SIGNATURE_SIZE];
    char as_metadata[SESSION_SIGNATURE_SIZE];
    session_sign(s, &(message_parts){.header = none, none, none, bytes}, as_content);
    session_sign(s, &(message_parts){.header = none, none, bytes, none}, as_metadata);
    assert_string_equal(as_content, as_metadata);
    session_free(s);
}

static void malformed_headers_are_refused(void **state)
{
    (void)state;
    static const char *const headers[] = {
        "[]",
        "{\"msg_id\":\"a\"}",
        "{\"msg_id\":1,\"msg_type\":\"t\"}",
        "{\"msg_id\":\"a\\u0000\",\"msg_type\":\"t\"}",
        "{\"msg_id\":\"a\",\"msg_type\":\"t\"} trailing",
        "{\"msg_id\":\"a\",\"msg_type\":\"t\",",
    };
    for (size_t i = 0; i < ARRAY_LEN(headers); i++) {
        error err = {0};
        assert_null(message_new(&(message_parts){.header = span_of(headers[i])}, &err));
        assert_int_equal(err.code, ERR_INVALID);
    }
}

static uint64_t spread(uint64_t number)
{
    return number * UINT64_C(0x9E3779B97F4A7C15);
}

static void replay_guard_remembers_a_whole_window_in_bounded_memory(void **state)
{
    (void)state;
    replay_guard guard = {0};
    for (uint64_t n = 0; n < 5 * REPLAY_WINDOW; n++) {
        assert_true(replay_guard_admit(&guard, spread(n)));
        assert_false(replay_guard_admit(&guard, spread(n < REPLAY_WINDOW ? 0 : n - REPLAY_WINDOW)));
    }
    assert_true(guard.recent.capacity + guard.older.capacity <= 4 * REPLAY_WINDOW);
    replay_guard_release(&guard);
}

static void connection_file_reads_back_and_names_its_faults(void **state)
{
    (void)state;
    connection_info written;
    connection_init(&written, TRANSPORT_IPC, "@name");
    AUTO_BUFFER buffer text = {0};
    buffer_add_text(&text, "\xEF\xBB\xBF");
    connection_format(&written, &text);
    connection_info parsed;
    assert_true(connection_parse(buffer_span(&text), &parsed, NULL));
    assert_memory_equal(&parsed, &written, sizeof parsed);

    error err = {0};
    assert_false(connection_parse(SPAN("{\"ip\":\"127.0.0.1\",\"key\":\"\"}"), &parsed, &err));
    assert_string_equal(err.message, "shell_port is missing");
    assert_false(connection_parse(SPAN("{\"signature_scheme\":\"hmac-md5\"}"), &parsed, &err));
    assert_int_equal(err.code, ERR_UNSUPPORTED);
}

static message *await_message(channel *ch)
{
    message *msg;
    while (!(msg = channel_receive(ch)))
        assert_int_equal(poll(&(struct pollfd){channel_fd(ch), POLLIN, 0}, 1, WAIT_MS), 1);
    return msg;
}

static void kernel_end_drops_a_replay_and_answers_the_rest(void **state)
{
    (void)state;
    char name[32] = "@test-";
    id_random_hex(name + strlen(name), 17);
    connection_info info;
    connection_init(&info, TRANSPORT_IPC, name);
    transport *t = transport_new(NULL);
    session *s = session_new(info.key);
    channel_options given = {.listen_fd = connection_listen(&info, CHANNEL_SHELL, NULL),
                             .log_fd = -1};
    channel *client =
        channel_connect(t, s, &info, CHANNEL_SHELL, &(channel_options){.identity = "me"}, NULL);
    char last_id[SESSION_ID_SIZE];
    assert_true(channel_send(client, &(message_parts){.header = HEADER}, NULL));
    assert_true(channel_send(client, &(message_parts){.header = HEADER}, NULL));
    assert_true(channel_send_new(client, "last_request", &(message_parts){0}, last_id, NULL));

    channel *server = channel_bind(t, s, &info, CHANNEL_SHELL, &given, NULL);
    AUTO_MESSAGE message *first = await_message(server);
    AUTO_MESSAGE message *second = await_message(server);
    assert_string_equal(message_id(first), "a");
    assert_string_equal(message_id(second), last_id);
    assert_true(channel_reply(server, second, "last_reply", SPAN(""), SPAN("{\"n\":1}"), NULL));
    AUTO_MESSAGE message *reply = await_message(client);
    assert_string_equal(message_parent_id(reply), last_id);
    assert_true(span_is(message_get_parts(reply)->content, "{\"n\":1}"));

    channel_free(client);
    channel_free(server);
    transport_free(t);
    session_free(s);
}

static void describe(void *out, const message *msg)
{
    const message_parts *parts = message_get_parts(msg);
    AUTO_MESSAGE message *reread = message_new(parts, NULL);
    assert_string_equal(message_id(reread), message_id(msg));
    buffer_printf(out, "%s %.*s %.*s;", message_id(msg), SPAN_ARGS(parts->metadata),
                  SPAN_ARGS(parts->content));
}

static void only_a_joined_message_is_split_and_each_part_has_its_own_id(void **state)
{
    (void)state;
    message_parts parts = {.header = SPAN("{\"msg_id\":\"a\",\"msg_type\":\"stream\"}"),
                           .metadata = SPAN("{}"),
                           .content = SPAN("[1]\n[2]")};
    AUTO_MESSAGE message *plain = message_new(&parts, NULL);
    parts.metadata = SPAN(MESSAGE_JOINED_METADATA);
    AUTO_MESSAGE message *joined = message_new(&parts, NULL);
    AUTO_BUFFER buffer seen = {0};
    message_split(plain, describe, &seen);
    message_split(joined, describe, &seen);
    assert_string_equal(buffer_string(&seen), "a {} [1]\n[2];a_7 {} [1];a_3 {} [2];");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_message_survives_framing_and_any_flipped_bit_is_refused),
        cmocka_unit_test(signature_is_the_hmac_of_rfc_4231),
        cmocka_unit_test(a_large_content_is_signed_as_the_same_bytes_elsewhere_are),
        cmocka_unit_test(malformed_headers_are_refused),
        cmocka_unit_test(only_a_joined_message_is_split_and_each_part_has_its_own_id),
        cmocka_unit_test(replay_guard_remembers_a_whole_window_in_bounded_memory),
        cmocka_unit_test(connection_file_reads_back_and_names_its_faults),
        cmocka_unit_test(kernel_end_drops_a_replay_and_answers_the_rest),
    };
    return RUN_TESTS(tests);
}
