#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "base/json_text.h"
#include "base/number.h"
#include "base/utf8.h"
#include "unit.h"

#include <sys/stat.h>

static void a_buffer_used_as_a_queue_keeps_order_and_stays_small(void **state)
{
    (void)state;
    unsigned seed = 1;
    AUTO_BUFFER buffer queue = {0};
    unsigned char written = 0;
    unsigned char read = 0;
    for (int round = 0; round < 20000; round++) {
        for (int count = rand_r(&seed) % 100; count > 0; count--, written++)
            buffer_append(&queue, &written, 1);
        while (queue.len > 500) {
            assert_int_equal((unsigned char)*queue.data, read++);
            buffer_consume(&queue, 1);
        }
    }
    assert_true(queue.consumed + queue.capacity < 8 * KIB);
}

static void assert_decodes_to(span quoted, const json_t *expected)
{
    json_scan scan = json_scan_begin(quoted);
    json_slice value;
    assert_true(json_scan_value(&scan, &value) && json_scan_finish(&scan));
    AUTO_BUFFER buffer decoded = {0};
    json_slice_decode(value, &decoded);
    assert_string_equal(buffer_string(&decoded), json_string_value(expected));
}

static void any_bytes_are_quoted_as_ascii_json_of_the_repaired_text(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "a", "plain text, sixteen+", "\"",       "\\",   "\n",  "\x01", "é", "€",
        "😀", "\xED\xA0\x80",         "\xF0\x9F", "\x80", "\xFF"};
    unsigned seed = 2;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER buffer text = {0};
        AUTO_BUFFER buffer quoted = {0};
        for (int count = rand_r(&seed) % (round % 100 ? 20 : 5000); count > 0; count--)
            buffer_add_text(&text, pieces[(size_t)rand_r(&seed) % ARRAY_LEN(pieces)]);
        json_text_quote(&quoted, buffer_span(&text));
        for (size_t i = 0; i < quoted.len; i++)
            assert_in_range((unsigned char)quoted.data[i], ' ', 127);
        AUTO_JSON json_t *parsed = json_loadb(quoted.data, quoted.len, JSON_DECODE_ANY, NULL);
        AUTO_JSON json_t *repaired = json_from_text(buffer_span(&text));
        assert_true(json_equal(parsed, repaired));
        assert_decodes_to(buffer_span(&quoted), repaired);

        buffer_clear(&quoted);
        json_text_quote_utf8(&quoted, buffer_span(&text));
        assert_decodes_to(buffer_span(&quoted), repaired);
    }
}

static void a_time_keeps_the_zeros_of_its_fraction(void **state)
{
    (void)state;
    char text[CLOCK_TEXT_SIZE];
    assert_string_equal(clock_format_us(0, text), "1970-01-01T00:00:00.000000Z");
    assert_string_equal(clock_format_us(1798761601000420, text), "2027-01-01T00:00:01.000420Z");
    assert_string_equal(clock_format_us(999999, text), "1970-01-01T00:00:00.999999Z");
}

static void damaged_text_is_repaired_as_python_does(void **state)
{
    (void)state;
    AUTO_BUFFER buffer repaired = {0};
    utf8_repair(&repaired, SPAN("\xC3(\xE2\x82 \xED\xA0\x80€"));
    assert_string_equal(buffer_string(&repaired), "\uFFFD(\uFFFD \uFFFD\uFFFD\uFFFD€");
    assert_int_equal(utf8_whole_len(SPAN("a\xE2\x82")), 1);
    assert_int_equal(utf8_whole_len(SPAN("a€")), 4);
}

static void a_tree_is_removed_at_any_depth_without_following_links(void **state)
{
    (void)state;
    scratch top = scratch_make();
    int root = top.fd;
    assert_true(file_make_dirs(root, "tree/locked/inner", 0700, NULL));
    assert_true(file_make_dirs(root, "outside/kept", 0700, NULL));
    assert_int_equal(symlinkat("../outside", root, "tree/link"), 0);
    assert_int_equal(fchmodat(root, "tree/locked", 0, 0), 0);
    AUTO_FD int deepest = file_open_dir(root, "tree", NULL);
    for (int depth = 0; depth < 3000; depth++) {
        AUTO_FD int parent = TAKE_FD(deepest);
        assert_int_equal(mkdirat(parent, "down", 0700), 0);
        deepest = file_open_dir(parent, "down", NULL);
    }
    fd_close(&deepest);
    assert_true(file_remove_tree(root, "tree", NULL));
    assert_int_equal(faccessat(root, "tree", F_OK, 0), -1);
    assert_int_equal(faccessat(root, "outside/kept", F_OK, 0), 0);
    scratch_remove(&top);
}

static void a_number_is_the_whole_text_and_in_range(void **state)
{
    (void)state;
    int64_t number = 0;
    assert_true(number_parse("-5", -5, 5, &number));
    static const char *const refused[] = {"",
                                          "x",
                                          "1x",
                                          "1.5",
                                          "1e",
                                          ".",
                                          "e1",
                                          "1e99",
                                          "1e-999",
                                          "0x1.0p1",
                                          "nan",
                                          "-6",
                                          "9223372036854775808",
                                          "9007199254740993.0"};
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        assert_false(number_parse(refused[i], -5, INT64_MAX, &number));
    assert_false(number_parse("6", -5, 5, &number));
    assert_int_equal(number, -5);
}

static void a_whole_number_may_be_written_as_a_float(void **state)
{
    (void)state;
    static const char *const sixties[] = {"60", "60.0", "6e1", "6.0E+1", "600e-1"};
    for (size_t i = 0; i < ARRAY_LEN(sixties); i++) {
        AUTO_BUFFER buffer text = {0};
        buffer_printf(&text, "{\"n\":%s,\"half\":60.5}", sixties[i]);
        AUTO_JSON json_t *object = json_parse_object(buffer_span(&text), NULL);
        int64_t from_text = 0, from_field = 0;
        assert_true(number_parse(sixties[i], 60, 60, &from_text));
        assert_true(json_field_integer(object, "n", 60, 60, &from_field, NULL));
        assert_int_equal(from_text + from_field, 120);
        assert_int_equal(json_get_integer(object, "n", 0), 60);
        assert_int_equal(json_slice_integer(json_scan_member(buffer_span(&text), "n"), 0), 60);
        assert_false(json_field_integer(object, "half", 0, 100, &from_field, NULL));
    }
}

static void an_environment_holds_only_what_exec_can_pass(void **state)
{
    (void)state;
    AUTO_JSON json_t *fields =
        json_pack("{s:{ss}, s:{ss}, s:{ss}, s:{si}, s:[]}", "good", "A", "b=c", "empty", "", "x",
                  "equals", "A=B", "x", "number", "A", 1, "list");
    json_t *env = NULL;
    static const char *const refused[] = {"empty", "equals", "number", "list"};
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        assert_false(json_field_env(fields, refused[i], &env, NULL));
    assert_true(json_field_env(fields, "absent", &env, NULL));
    assert_null(env);
    assert_true(json_field_env(fields, "good", &env, NULL));
    assert_string_equal(json_get_string(env, "A"), "b=c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_used_as_a_queue_keeps_order_and_stays_small),
        cmocka_unit_test(any_bytes_are_quoted_as_ascii_json_of_the_repaired_text),
        cmocka_unit_test(a_time_keeps_the_zeros_of_its_fraction),
        cmocka_unit_test(damaged_text_is_repaired_as_python_does),
        cmocka_unit_test(a_tree_is_removed_at_any_depth_without_following_links),
        cmocka_unit_test(a_number_is_the_whole_text_and_in_range),
        cmocka_unit_test(a_whole_number_may_be_written_as_a_float),
        cmocka_unit_test(an_environment_holds_only_what_exec_can_pass),
    };
    return RUN_TESTS(tests);
}
