#include "ipc/peer.h"
#include "ipc/unix_socket.h"
#include "unit.h"

enum { FRAME_COUNT = 300 };

typedef struct {
    peer *peer;
    uv_timer_t resume;
    unsigned seed;
    int frames;
    error_code closed_with;
} receiver;

static span next_payload(unsigned *seed, buffer *storage)
{
    size_t len = (size_t)rand_r(seed) % (rand_r(seed) % 8 ? 100 : 300 * KIB);
    return (span){memset(buffer_reserve(storage, len), rand_r(seed), len), len};
}

static void on_resume(uv_timer_t *timer)
{
    peer_resume(((receiver *)timer->data)->peer);
}

static void on_frame(void *owner, frame *f)
{
    receiver *r = owner;
    AUTO_BUFFER buffer storage = {0};
    assert_true(span_equal(f->payload, next_payload(&r->seed, &storage)));
    if (++r->frames % 7 == 0) {
        peer_pause(r->peer);
        uv_timer_start(&r->resume, on_resume, 0, 0);
    }
}

static void on_close(void *owner, const error *why)
{
    receiver *r = owner;
    r->closed_with = why->code;
    peer_free(r->peer);
    uv_close((uv_handle_t *)&r->resume, NULL);
}

static receiver exchange(size_t max_frame_len)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    int ends[2];
    assert_true(unix_socket_pair(&ends[0], &ends[1], NULL));
    peer_handlers handlers = {on_frame, .on_close = on_close, .max_frame_len = max_frame_len};
    receiver r = {.seed = 3, .resume.data = &r};
    uv_timer_init(&loop, &r.resume);
    r.peer = peer_new(&loop, ends[0], &handlers, &r);
    peer *sender = peer_new(&loop, ends[1], &handlers, NULL);
    AUTO_BUFFER buffer storage = {0};
    unsigned seed = r.seed;
    for (int i = 0; i < FRAME_COUNT; i++)
        peer_send(sender, FRAME_DATA, next_payload(&seed, &storage));
    peer_finish(sender);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    return r;
}

static void frames_arrive_whole_and_in_order_through_pauses_and_a_close(void **state)
{
    (void)state;
    receiver r = exchange(MIB);
    assert_int_equal(r.frames, FRAME_COUNT);
    assert_int_equal(r.closed_with, ERR_UNAVAILABLE);
}

static void a_frame_past_the_limit_ends_the_connection(void **state)
{
    (void)state;
    receiver r = exchange(KIB);
    assert_true(r.frames < FRAME_COUNT);
    assert_int_equal(r.closed_with, ERR_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_whole_and_in_order_through_pauses_and_a_close),
        cmocka_unit_test(a_frame_past_the_limit_ends_the_connection),
    };
    return RUN_TESTS(tests);
}
