/* The spool, with real writers that are killed at random moments. */
#include "base/json_scan.h"
#include "jupyter/session.h"
#include "jupyter/spool.h"
#include "jupyter/spool_writer.h"
#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define PARENT SPAN("{\"msg_id\":\"cell\"}")

static void acknowledge(spool *s, uint64_t sequence)
{
    session *author = session_new("");
    AUTO_BUFFER buffer header = {0};
    session_write_header(author, "stream", sequence, &header, NULL);
    AUTO_MESSAGE message *msg = message_new(&(message_parts){.header = buffer_span(&header)}, NULL);
    spool_acknowledge(s, msg);
    session_free(author);
}

/* Stream text as it is, and any other message as <type>. */
static void transcribe(void *transcript, message *msg)
{
    assert_string_equal(message_parent_id(msg), "cell");
    if (message_is(msg, "stream"))
        json_slice_decode(json_scan_member(message_get_parts(msg)->content, "text"), transcript);
    else
        buffer_printf(transcript, "<%s>", message_type(msg));
    message_free(msg);
}

static uint64_t add_display(spool_writer *w, span content)
{
    bool stored;
    uint64_t sequence = spool_writer_add(
        w, "display_data", &(message_parts){.parent = PARENT, .content = content}, &stored);
    assert_true(stored);
    return sequence;
}

static void recovers_exactly_what_was_not_acknowledged(void **state)
{
    (void)state;
    spool *s = spool_new(NULL);
    spool_writer *w = spool_writer_new(dup(spool_fd(s)), NULL);
    spool_writer_open_text(w, "stdout", PARENT);
    spool_writer_add_text(w, SPAN("delivered"));
    uint64_t delivered = spool_writer_close_text(w, strlen("delivered"));
    add_display(w, SPAN("{}"));
    acknowledge(s, delivered);
    spool_writer_open_text(w, "stderr", PARENT);
    spool_writer_add_text(w, SPAN("last words"));

    AUTO_BUFFER buffer transcript = {0};
    spool_recover(s, transcribe, &transcript);
    assert_string_equal(buffer_string(&transcript), "<display_data>last words");
    spool_writer_free(w);
    spool_free(s);
}

static void a_full_spool_holds_the_writer_until_it_is_acknowledged(void **state)
{
    (void)state;
    enum { ROUNDS = 50 };
    static char content[400 * 1024];
    spool *s = spool_new(NULL);
    int numbers[2];
    assert_int_equal(pipe(numbers), 0);
    pid_t writer = fork();
    if (writer == 0) {
        spool_writer *w = spool_writer_new(spool_fd(s), NULL);
        for (int round = 0; round < ROUNDS; round++) {
            uint64_t sequence = add_display(w, (span){content, sizeof content});
            if (write(numbers[1], &sequence, sizeof sequence) < 0)
                break;
        }
        _exit(0);
    }
    close(numbers[1]);
    /* Two fit, so a third can be there only if the writer did not wait. */
    for (uint64_t expected = 2, got[3]; expected <= ROUNDS; expected += 2) {
        size_t len = 0;
        while (len < 2 * sizeof *got) {
            ssize_t more = read(numbers[0], (char *)got + len, sizeof got - len);
            assert_true(more > 0);
            len += (size_t)more;
        }
        assert_int_equal(len, 2 * sizeof *got);
        assert_int_equal(got[1], expected);
        acknowledge(s, expected);
    }
    int outcome = -1;
    waitpid(writer, &outcome, 0);
    assert_int_equal(outcome, 0);
    close(numbers[0]);
    spool_free(s);
}

static void drain_for_ever(int spool_file, int pipe_fd, unsigned seed)
{
    spool_writer *w = spool_writer_new(spool_file, NULL);
    while (true) {
        spool_writer_open_text(w, "stdout", PARENT);
        for (int piece = rand_r(&seed) % 50; piece >= 0; piece--)
            spool_writer_add_from_pipe(w, pipe_fd, 1 + rand_r(&seed) % 16);
        spool_writer_close_text(w, spool_writer_text(w).len);
    }
}

static void a_kill_at_any_moment_leaves_each_byte_in_the_spool_or_the_pipe(void **state)
{
    (void)state;
    AUTO_BUFFER buffer written = {0};
    for (int n = 0; n < 10000; n++)
        buffer_printf(&written, "%d,", n);
    for (unsigned seed = 0; seed < 100; seed++) {
        spool *s = spool_new(NULL);
        int ends[2];
        assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
        assert_int_equal(write(ends[1], written.data, written.len), written.len);
        pid_t writer = fork();
        if (writer == 0)
            drain_for_ever(spool_fd(s), ends[0], seed);
        usleep(seed * 40);
        kill(writer, SIGKILL);
        waitpid(writer, NULL, 0);

        AUTO_BUFFER buffer transcript = {0};
        spool_recover(s, transcribe, &transcript);
        ssize_t left = read(ends[0], buffer_reserve(&transcript, written.len), written.len);
        transcript.len += left > 0 ? (size_t)left : 0;
        assert_true(span_equal(buffer_span(&transcript), buffer_span(&written)));
        close(ends[0]);
        close(ends[1]);
        spool_free(s);
    }
}

static void the_kernel_cannot_shrink_the_spool(void **state)
{
    (void)state;
    spool *s = spool_new(NULL);
    assert_int_equal(ftruncate(spool_fd(s), 0), -1);
    spool_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recovers_exactly_what_was_not_acknowledged),
        cmocka_unit_test(a_full_spool_holds_the_writer_until_it_is_acknowledged),
        cmocka_unit_test(a_kill_at_any_moment_leaves_each_byte_in_the_spool_or_the_pipe),
        cmocka_unit_test(the_kernel_cannot_shrink_the_spool),
    };
    return RUN_TESTS(tests);
}
