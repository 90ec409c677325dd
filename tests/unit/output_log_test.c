/* The log, and the history, recorder and follower that stand on it. */
#include "abandon.h"
#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "ipc/unix_socket.h"
#include "supervisor/log/follower.h"
#include "supervisor/log/recorder.h"
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>

#define FIRST_SEGMENT "executions.v1/0000000000000001"

enum { LARGE_NUMBER = 97 * 4000 };

static const log_limits small = {64 * KIB, 256 * KIB, 512 * KIB};
static const log_limits roomy = {64 * KIB, GIB, GIB};

typedef struct {
    scratch dir;
    uv_loop_t loop;
    output_log *log;
    history *history;
} fixture;

static void close_log(fixture *f)
{
    if (f->log)
        output_log_publish(TAKE(f->log));
    abandon(&f->loop, TAKE(f->history));
}

static void open_log(fixture *f, log_limits limits)
{
    close_log(f);
    f->log = output_log_open(&f->loop, f->dir.fd, limits);
    f->history = history_new(f->log, "SandboxStopped", NULL);
}

static int set_up(void **state)
{
    fixture *f = *state = xalloc(sizeof *f);
    f->dir = scratch_make();
    uv_loop_init(&f->loop);
    open_log(f, roomy);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE fixture *f = *state;
    close_log(f);
    scratch_remove(&f->dir);
    return uv_loop_close(&f->loop);
}

/* Its length and its bytes follow from its number. */
static span numbered_payload(uint64_t number, buffer *storage)
{
    size_t len = number % 97 == 0 ? 40000 + number : number * 7 % 300;
    memset(buffer_reserve(storage, len), (int)(number % 251), len);
    return (span){storage->data, len};
}

static void append_numbered(output_log *log, uint64_t number)
{
    AUTO_BUFFER buffer storage = {0};
    span payload = numbered_payload(number, &storage);
    output_log_append(log, &(log_record){.kind = RECORD_STDOUT, .execution = number},
                      span_head(payload, 5), span_after(payload, 5));
}

/* The number of the next record, or 0 at the end. */
static uint64_t read_numbered(log_cursor *cursor)
{
    log_record record;
    if (!log_cursor_next(cursor, &record))
        return 0;
    AUTO_BUFFER buffer storage = {0};
    assert_true(span_equal(log_cursor_payload(cursor, &record, SIZE_MAX),
                           numbered_payload(record.execution, &storage)));
    return record.execution;
}

static void cursors_of_any_speed_read_every_record_in_order(void **state)
{
    fixture *f = *state;
    unsigned seed = 1;
    log_cursor cursors[3];
    uint64_t seen[3] = {0};
    for (int i = 0; i < 3; i++)
        log_cursor_open(&cursors[i], f->log, output_log_start(f->log));
    for (uint64_t number = 1; number <= 5000; number++) {
        append_numbered(f->log, number);
        if (rand_r(&seed) % 20 == 0)
            output_log_publish(f->log);
        for (int i = 0; i < 3; i++) {
            for (int reads = rand_r(&seed) % (i + 2); reads > 0 && seen[i] < number; reads--)
                assert_int_equal(read_numbered(&cursors[i]), ++seen[i]);
        }
    }
    for (int i = 0; i < 3; i++) {
        while (seen[i] < 5000)
            assert_int_equal(read_numbered(&cursors[i]), ++seen[i]);
        assert_int_equal(read_numbered(&cursors[i]), 0);
        assert_int_equal(cursors[i].skipped_bytes, 0);
        log_cursor_close(&cursors[i]);
    }
}

static void a_stalled_cursor_holds_records_only_up_to_the_hard_limit(void **state)
{
    fixture *f = *state;
    open_log(f, small);
    AUTO_LOG_CURSOR log_cursor stalled;
    log_cursor_open(&stalled, f->log, output_log_start(f->log));
    for (uint64_t number = 1; number <= 5000; number++) {
        append_numbered(f->log, number);
        output_log_publish(f->log);
        if (output_log_end(f->log) <= small.max_bytes)
            assert_false(output_log_is_trimmed(f->log));
    }
    assert_in_range(disk_usage_of(f->dir.fd, "."), small.kept_bytes, small.max_bytes + 64 * KIB);
    assert_true(read_numbered(&stalled) > 1);
    assert_int_equal(stalled.skipped_bytes, output_log_start(f->log) - 1);

    log_cursor_close(&stalled);
    append_numbered(f->log, 1);
    output_log_publish(f->log);
    assert_true(output_log_end(f->log) - output_log_start(f->log) <= small.kept_bytes);
}

static void read_while_published(void *cursor)
{
    assert_int_equal(read_numbered(cursor), LARGE_NUMBER);
}

static void a_large_record_is_read_whole_at_once_and_later_even_if_the_disk_refuses_it(void **state)
{
    fixture *f = *state;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (int refuses = 0; refuses < 2; refuses++) {
        AUTO_LOG_CURSOR log_cursor prompt;
        AUTO_LOG_CURSOR log_cursor late;
        log_cursor_open(&prompt, f->log, output_log_end(f->log));
        log_cursor_open(&late, f->log, output_log_end(f->log));
        prompt.on_publish = read_while_published;
        prompt.owner = &prompt;
        AUTO_BUFFER buffer storage = {0};
        setrlimit(RLIMIT_FSIZE, refuses ? &(struct rlimit){100 * KIB, usual.rlim_max} : &usual);
        output_log_append(f->log, &(log_record){.kind = RECORD_RESULT, .execution = LARGE_NUMBER},
                          SPAN(""), numbered_payload(LARGE_NUMBER, &storage));
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(output_log_has_room(f->log, 1, 0), !refuses);
        assert_int_equal(prompt.position, output_log_end(f->log));
        log_cursor_close(&prompt);
        buffer_release(&storage);
        append_numbered(f->log, 1);
        output_log_publish(f->log);
        assert_int_equal(read_numbered(&late), LARGE_NUMBER);
        assert_int_equal(read_numbered(&late), 1);
    }
}

static void a_torn_end_costs_only_the_torn_record(void **state)
{
    fixture *f = *state;
    for (uint64_t number = 1; number <= 3; number++)
        append_numbered(f->log, number);
    off_t len = (off_t)(output_log_end(f->log) - output_log_start(f->log));
    close_log(f);
    AUTO_FD int file = openat(f->dir.fd, FIRST_SEGMENT, O_WRONLY);
    assert_int_equal(ftruncate(file, len - 4), 0);

    open_log(f, roomy);
    append_numbered(f->log, 4);
    output_log_publish(f->log);
    AUTO_LOG_CURSOR log_cursor cursor;
    log_cursor_open(&cursor, f->log, output_log_start(f->log));
    assert_int_equal(read_numbered(&cursor), 1);
    assert_int_equal(read_numbered(&cursor), 2);
    assert_int_equal(read_numbered(&cursor), 4);
    assert_true(cursor.skipped_bytes > 0);
}

static log_position begin(fixture *f, char id[ID_UUID_SIZE])
{
    execution_head head = {.context_id = "context", .language = "python"};
    memcpy(id, id_uuid(head.id), ID_UUID_SIZE);
    log_position position = 0;
    assert_true(history_begin(f->history, &head, SPAN("code"), &position, NULL));
    return position;
}

/* The lines that a caller gets for an execution that has ended. */
static json_t *follow(fixture *f, log_position execution, uint64_t after)
{
    static const peer_handlers unused = {0};
    AUTO_FD int ours = -1;
    int theirs = -1;
    assert_true(unix_socket_pair(&ours, &theirs, NULL));
    follower_start(&f->loop, f->history, peer_new(&f->loop, theirs, &unused, NULL),
                   &(follow_request){.begin = execution, .after = after});
    AUTO_BUFFER buffer wire = {0};
    for (ssize_t got = -1; got != 0; uv_run(&f->loop, UV_RUN_NOWAIT)) {
        got = recv(ours, buffer_reserve(&wire, MIB), MIB, MSG_DONTWAIT);
        wire.len += got > 0 ? (size_t)got : 0;
    }
    AUTO_BUFFER buffer text = {0};
    for (frame_header header = {0}; header.kind != FRAME_END;) {
        assert_true(wire.len >= sizeof header);
        memcpy(&header, wire.data, sizeof header);
        buffer_append(&text, wire.data + sizeof header, header.kind == FRAME_DATA ? header.len : 0);
        buffer_consume(&wire, sizeof header + header.len);
    }
    json_t *lines = json_array();
    buffer_string(&text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && rest;)
        assert_int_equal(json_array_append_new(lines, json_parse_object(span_of(line), NULL)), 0);
    return lines;
}

static const char *field(const json_t *lines, size_t index, const char *name)
{
    const char *value = json_get_string(json_array_get(lines, index), name);
    return value ? value : "";
}

static void join_text(const json_t *lines, const char *type, buffer *out)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        if (strcmp(field(lines, i, "type"), type) == 0)
            buffer_add_text(out, field(lines, i, "text"));
    }
}

static void replay_from_any_event_gives_exactly_the_rest(void **state)
{
    fixture *f = *state;
    char id[ID_UUID_SIZE];
    log_position executions[2] = {begin(f, id), begin(f, id)};
    unsigned seed = 3;
    for (int i = 0; i < 80; i++) {
        static const record_kind kinds[] = {RECORD_STDOUT, RECORD_DISPLAY, RECORD_UPDATE,
                                            RECORD_OMITTED};
        AUTO_FREE char *payload = xasprintf(
            "{\"data\":{\"text/plain\":\"%d\"},\"transient\":{\"display_id\":\"%d\"}}", i, i % 3);
        log_record record = {.kind = kinds[rand_r(&seed) % ARRAY_LEN(kinds)],
                             .execution = executions[rand_r(&seed) % 2]};
        output_log_append(f->log, &record, span_of(payload), SPAN(""));
    }
    history_end(f->history, executions[0], &(ending){.error_name = "Oops"});

    AUTO_JSON json_t *all = follow(f, executions[0], 0);
    size_t count = json_array_size(all);
    assert_true(count > 40);
    for (size_t after = 1; after <= count + 1; after++) {
        AUTO_JSON json_t *rest = follow(f, executions[0], after);
        json_array_remove(all, 0);
        assert_true(json_equal(all, rest));
    }
}

static void text_is_cut_into_bounded_events_between_characters(void **state)
{
    fixture *f = *state;
    char id[ID_UUID_SIZE];
    log_position execution = begin(f, id);
    AUTO_BUFFER buffer text = {0};
    unsigned seed = 4;
    static const char *const characters[] = {"a", "\xC3\xA9", "\xE2\x82\xAC", "\xF0\x9F\x98\x80"};
    while (text.len < 2 * MIB)
        buffer_add_text(&text, rand_r(&seed) % 50000 ? characters[rand_r(&seed) % 4] : "\n");
    recorder *r = recorder_new(f->log, "context", GIB);
    recorder_open(r, execution);
    recorder_add_text(r, RECORD_STDOUT, buffer_span(&text));
    recorder_close(r);
    recorder_free(r);
    history_end(f->history, execution, &(ending){0});

    AUTO_JSON json_t *lines = follow(f, execution, 0);
    for (size_t i = 0; i < json_array_size(lines); i++)
        assert_true(strlen(field(lines, i, "text")) <= RECORDER_MAX_TEXT_BYTES);
    AUTO_BUFFER buffer received = {0};
    join_text(lines, "stdout", &received);
    assert_true(span_equal(buffer_span(&received), buffer_span(&text)));
}

/* Records `total` bytes and a value; checks that all are delivered or counted, and why. */
static void assert_omission(fixture *f, size_t limit, size_t total, bool between_cells,
                            const char *reason)
{
    char id[ID_UUID_SIZE];
    char piece[1000];
    memset(piece, 'x', sizeof piece);
    log_position execution = begin(f, id);
    recorder *r = recorder_new(f->log, "context", limit);
    recorder_open(r, between_cells ? 0 : execution);
    for (size_t sent = 0; sent < total; sent += sizeof piece)
        recorder_add_text(r, RECORD_STDOUT, (span){piece, sizeof piece});
    if (between_cells)
        recorder_open(r, execution);
    recorder_add_message(r, "execute_result", SPAN("{\"data\":{\"text/plain\":\"42\"}}"));
    recorder_close(r);
    recorder_free(r);
    history_end(f->history, execution, &(ending){0});

    AUTO_JSON json_t *lines = follow(f, execution, 0);
    AUTO_BUFFER buffer received = {0};
    join_text(lines, "stdout", &received);
    size_t marker = json_array_size(lines) - 4;
    assert_string_equal(field(lines, marker, "type"), "omitted");
    assert_int_equal(received.len + json_get_integer(json_array_get(lines, marker), "bytes", 0),
                     total);
    assert_non_null(strstr(field(lines, marker + 1, "text"), reason));
    assert_string_equal(field(lines, marker + 2, "text"), "42");
}

static void output_past_a_limit_is_counted_in_a_marker(void **state)
{
    assert_omission(*state, 2 * MIB, 3000000, false, "2 MiB for each cell");
    assert_omission(*state, GIB, 3000000, true, "1 MiB between cells");
}

static void a_full_disk_costs_bounded_memory_and_is_outlived(void **state)
{
    fixture *f = *state;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    assert_omission(f, GIB, 6000000, false, "disk is full");
    setrlimit(RLIMIT_FSIZE, &before);

    char id[ID_UUID_SIZE];
    history_end(f->history, begin(f, id), &(ending){0});
    open_log(f, roomy);
    AUTO_JSON json_t *first = follow(f, output_log_start(f->log), 0);
    assert_string_equal(field(first, json_array_size(first) - 1, "status"), "ok");
    assert_int_not_equal(history_find(f->history, id), 0);
}

static void a_new_history_ends_what_the_last_one_left_open(void **state)
{
    fixture *f = *state;
    char ended[ID_UUID_SIZE];
    char orphan[ID_UUID_SIZE];
    history_end(f->history, begin(f, ended), &(ending){.execution_count = 5});
    begin(f, orphan);
    for (int restarts = 0; restarts < 2; restarts++) {
        open_log(f, roomy);
        AUTO_JSON json_t *lines = follow(f, history_find(f->history, orphan), 0);
        assert_int_equal(json_array_size(lines), 3);
        assert_string_equal(field(lines, 1, "name"), "SandboxStopped");
        AUTO_JSON json_t *row = history_describe(f->history, history_find(f->history, ended), NULL);
        assert_string_equal(json_get_string(row, "state"), "ok");
        assert_int_equal(json_get_integer(row, "execution_count", 0), 5);
    }
}

static void the_index_forgets_old_executions_but_no_open_one(void **state)
{
    fixture *f = *state;
    char still_open[ID_UUID_SIZE];
    char oldest[ID_UUID_SIZE];
    char newest[ID_UUID_SIZE];
    begin(f, still_open);
    history_end(f->history, begin(f, oldest), &(ending){0});
    for (int i = 0; i < HISTORY_INDEXED_EXECUTIONS * 12 / 10; i++)
        history_end(f->history, begin(f, newest), &(ending){0});
    assert_true(history_is_open(f->history, history_find(f->history, still_open)));
    assert_int_equal(history_find(f->history, oldest), 0);
    assert_int_not_equal(history_find(f->history, newest), 0);
}

static void a_follower_of_trimmed_records_is_told_so_and_ends(void **state)
{
    fixture *f = *state;
    open_log(f, small);
    char id[ID_UUID_SIZE];
    log_position execution = begin(f, id);
    history_end(f->history, execution, &(ending){0});
    for (uint64_t number = 100; number < 2000; number++)
        append_numbered(f->log, number);
    assert_int_equal(history_find(f->history, id), 0);
    AUTO_JSON json_t *lines = follow(f, execution, 0);
    assert_string_equal(field(lines, 0, "type"), "omitted");
    assert_string_equal(field(lines, 2, "name"), "OutputLost");
    assert_string_equal(field(lines, 3, "type"), "end_of_execution");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(cursors_of_any_speed_read_every_record_in_order),
        TEST(a_stalled_cursor_holds_records_only_up_to_the_hard_limit),
        TEST(a_large_record_is_read_whole_at_once_and_later_even_if_the_disk_refuses_it),
        TEST(a_torn_end_costs_only_the_torn_record),
        TEST(replay_from_any_event_gives_exactly_the_rest),
        TEST(text_is_cut_into_bounded_events_between_characters),
        TEST(output_past_a_limit_is_counted_in_a_marker),
        TEST(a_full_disk_costs_bounded_memory_and_is_outlived),
        TEST(a_new_history_ends_what_the_last_one_left_open),
        TEST(the_index_forgets_old_executions_but_no_open_one),
        TEST(a_follower_of_trimmed_records_is_told_so_and_ends),
    };
    return RUN_TESTS(tests);
}
