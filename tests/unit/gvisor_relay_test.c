#include "gvisor/relay.h"
#include "ipc/unix_socket.h"
#include "unit.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

typedef struct {
    relay_ends ends;
    int control;
    pthread_t thread;
    bool was_sound;
} side;

static side host, guest;

static void *run(void *argument)
{
    side *s = argument;
    s->was_sound = relay_run(&s->ends);
    close(s->ends.out);
    return NULL;
}

static void start(side *s, bool is_guest, int in, int out)
{
    int control[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control), 0);
    *s = (side){{is_guest, in, out, control[1], {-1, -1}, -1}, .control = control[0]};
    assert_int_equal(pthread_create(&s->thread, NULL, run, s), 0);
}

static void finish(side *s)
{
    close(s->control);
    pthread_join(s->thread, NULL);
    close(s->ends.control);
}

static int start_both(void **state)
{
    (void)state;
    int inward[2], outward[2];
    assert_int_equal(pipe(inward), 0);
    assert_int_equal(pipe(outward), 0);
    start(&host, false, outward[0], inward[1]);
    start(&guest, true, inward[0], outward[1]);
    return 0;
}

static int finish_both(void **state)
{
    (void)state;
    finish(&guest);
    finish(&host);
    close(host.ends.in);
    close(guest.ends.in);
    return !(host.was_sound && guest.was_sound);
}

static int open_outside(void)
{
    int ours, theirs;
    assert_true(unix_socket_pair(&ours, &theirs, NULL));
    assert_true(relay_ask(host.control, RELAY_GUEST, theirs));
    close(theirs);
    return ours;
}

static void open_stream(int ends[2])
{
    ends[0] = open_outside();
    char request;
    fd_list got = {0};
    assert_int_equal(unix_socket_receive(guest.control, &request, 1, &got), 1);
    ends[1] = got.fds[0];
}

static char byte_at(size_t offset, size_t stream)
{
    return (char)((offset * 31 + offset / 257 + stream) & 0xff);
}

static size_t send_some(int socket, size_t sent, size_t len, size_t stream)
{
    static char bytes[100 * 1000];
    len = len < sizeof bytes ? len : sizeof bytes;
    for (size_t i = 0; i < len; i++)
        bytes[i] = byte_at(sent + i, stream);
    ssize_t count = send(socket, bytes, len, MSG_DONTWAIT);
    return count > 0 ? (size_t)count : 0;
}

static size_t receive_some(int socket, size_t received, size_t stream)
{
    static char bytes[70 * 1000];
    ssize_t count = recv(socket, bytes, sizeof bytes, MSG_DONTWAIT);
    size_t wrong = 0;
    for (ssize_t i = 0; i < count; i++)
        wrong += bytes[i] != byte_at(received + (size_t)i, stream);
    assert_int_equal(wrong, 0);
    return count > 0 ? (size_t)count : 0;
}

static void hush(void)
{
    char echo;
    assert_true(relay_ask(host.control, RELAY_QUIET, -1));
    assert_int_equal(recv(host.control, &echo, 1, 0), 1);
    int inward, outward;
    ioctl(guest.ends.in, FIONREAD, &inward);
    ioctl(host.ends.in, FIONREAD, &outward);
    assert_int_equal(inward + outward, 0);
}

static void streams_stay_whole_both_ways_through_saves(void **state)
{
    (void)state;
    enum { ENDS = 6, TOTAL = 3 * 1000 * 1000 };
    int ends[ENDS];
    size_t sent[ENDS] = {0}, received[ENDS] = {0}, all = 0;
    for (size_t i = 0; i < ENDS; i += 2)
        open_stream(&ends[i]);
    for (unsigned seed = 17, saves = 0; all < (size_t)ENDS * TOTAL;) {
        size_t i = (size_t)rand_r(&seed) % ENDS;
        size_t len = (size_t)rand_r(&seed) % (TOTAL - sent[i] + 1);
        sent[i] += send_some(ends[i], sent[i], len, i);
        size_t count = receive_some(ends[i], received[i], i ^ 1);
        received[i] += count;
        all += count;
        if (all / (500 * KIB) > saves && ++saves) {
            hush();
            assert_true(relay_ask(host.control, RELAY_RESUME, -1));
        }
    }
    for (size_t i = 0; i < ENDS; i++)
        close(ends[i]);
}

static void a_stream_that_is_not_read_holds_up_no_other(void **state)
{
    (void)state;
    int stalled[2], other[2];
    open_stream(stalled);
    size_t sent = 0;
    /* The relay takes that much however slow it is. Only a pause shows that it takes no more. */
    while (poll(&(struct pollfd){stalled[1], POLLOUT, 0}, 1, sent < MIB ? -1 : 100) == 1)
        sent += send_some(stalled[1], sent, SIZE_MAX, 0);
    assert_in_range(sent, MIB, 3 * MIB);
    open_stream(other);
    char word[3] = {0};
    assert_int_equal(write(other[1], "hi", 2), 2);
    assert_int_equal(read(other[0], word, 2), 2);
    assert_string_equal(word, "hi");

    close(stalled[1]);
    for (size_t received = 0; received < sent;)
        received += receive_some(stalled[0], received, 0);
    assert_int_equal(read(stalled[0], word, 1), 0);
    close(stalled[0]);
    close(other[0]);
    close(other[1]);
}

static void a_half_close_leaves_the_other_way_open(void **state)
{
    (void)state;
    int ends[2];
    open_stream(ends);
    char byte;
    shutdown(ends[0], SHUT_WR);
    assert_int_equal(read(ends[1], &byte, 1), 0);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    close(ends[0]);
    struct pollfd closed = {ends[1], 0, 0};
    assert_int_equal(poll(&closed, 1, -1), 1);
    assert_true(closed.revents & POLLHUP);
    close(ends[1]);
}

static void a_guest_that_overruns_its_window_is_cut_off(void **state)
{
    (void)state;
    int inward[2], outward[2];
    assert_int_equal(pipe(inward), 0);
    assert_int_equal(pipe(outward), 0);
    start(&host, false, outward[0], inward[1]);
    int unread = open_outside();
    char opening[32];
    for (size_t got = 0; got < sizeof opening;)
        got += (size_t)read(inward[0], opening, sizeof opening - got);
    static struct {
        uint64_t stream;
        uint32_t kind, len;
        char data[2048];
    } packet = {1, 3, sizeof packet.data, {0}};
    size_t sent = 0;
    struct pollfd events[] = {{outward[1], POLLOUT, 0}, {inward[0], 0, 0}};
    while (sent < 8 * MIB && poll(events, 2, -1) > 0 && !events[1].revents)
        sent += (size_t)write(outward[1], &packet, sizeof packet);
    finish(&host);
    assert_false(host.was_sound);
    assert_in_range(sent, MIB, 3 * MIB);
    const int fds[] = {unread, inward[0], outward[0], outward[1]};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        close(fds[i]);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(streams_stay_whole_both_ways_through_saves, start_both,
                                        finish_both),
        cmocka_unit_test_setup_teardown(a_stream_that_is_not_read_holds_up_no_other, start_both,
                                        finish_both),
        cmocka_unit_test_setup_teardown(a_half_close_leaves_the_other_way_open, start_both,
                                        finish_both),
        cmocka_unit_test(a_guest_that_overruns_its_window_is_cut_off),
    };
    return RUN_TESTS(tests);
}
