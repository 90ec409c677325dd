#include "base/alloc.h"
#include "supervisor/log/events.h"
#include "supervisor/log/failure.h"
#include "unit.h"

typedef struct {
    record_kind kind;
    const char *payload; /* with ` for ", as is what is expected */
} input;

static char *with_quotes(const char *text)
{
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '`'));)
        *at = '"';
    return copy;
}

static void assert_events(const input *inputs, const char *expected)
{
    events *e = events_new(false);
    AUTO_BUFFER buffer out = {0};
    for (; inputs->payload; inputs++) {
        AUTO_FREE char *payload = with_quotes(inputs->payload);
        events_add(e, &(log_record){.kind = inputs->kind, .time_ns = 9}, span_of(payload), &out);
    }
    events_free(e);
    AUTO_FREE char *wanted = with_quotes(expected);
    assert_string_equal(buffer_string(&out), wanted);
}

static void assert_fields(const char *data, const char *fields)
{
    AUTO_FREE char *content = xasprintf("{`metadata`:{},`data`:{%s}}", data);
    AUTO_FREE char *line = xasprintf("{`type`:`result`,`is_main_result`:true%s}\n", fields);
    assert_events((input[]){{RECORD_RESULT, content}, {0}}, line);
}

static void mime_types_take_their_e2b_names(void **state)
{
    (void)state;
    assert_fields("`text/html`:`<b>`,`image/png`:`QQ==`,`image\\/svg+xml`:[`<a>\\n`,`</a>`]",
                  ",`html`:`<b>`,`png`:`QQ==`,`svg`:`<a>\\n</a>`");
    assert_fields("`application/json`:[0.1,NaN],`e2b/chart`:{`x`:1.0},`e2b/data`:{}",
                  ",`json`:[0.1,null],`chart`:{`x`:1.0},`data`:{}");
    assert_fields("", "");
}

static void unknown_and_misshapen_entries_go_to_extra(void **state)
{
    (void)state;
    assert_fields("`a/b`:1,`text/plain`:`x`,`text/html`:5,`e2b/data`:[]",
                  ",`text`:`x`,`extra`:{`a/b`:1,`text/html`:5,`e2b/data`:[]}");
}

static void text_loses_one_matching_pair_of_quotes(void **state)
{
    (void)state;
    assert_fields("`text/plain`:`''a''`", ",`text`:`'a'`");
    assert_fields("`text/plain`:`\\`a\\\\n\\``", ",`text`:`a\\\\n`");
    assert_fields("`text/plain`:`'a\\``", ",`text`:`'a\\``");
    assert_fields("`text/plain`:`'`", ",`text`:`'`");
    assert_fields("`text/html`:`'a'`", ",`html`:`'a'`");
}

static void a_malformed_bundle_leaves_a_marker_and_no_part_of_itself(void **state)
{
    (void)state;
    assert_events((input[]){{RECORD_DISPLAY, "{`data`:{`text/plain`:`a`,`b`:}}"}, {0}},
                  "{`type`:`stderr`,`timestamp`:9,`text`:`[cellbridge: output left out: it is not "
                  "well-formed JSON]\\n`}\n");
}

static void a_waiting_clear_happens_only_if_more_is_shown(void **state)
{
    (void)state;
    const input waiting = {RECORD_CLEAR, "{`wait`:true}"};
    assert_events((input[]){waiting, {RECORD_END, "{`status`:`ok`}"}, {0}},
                  "{`type`:`end_of_execution`,`status`:`ok`}\n");
    assert_events((input[]){waiting, {RECORD_STDOUT, "a"}, {0}},
                  "{`type`:`clear_output`}\n{`type`:`stdout`,`timestamp`:9,`text`:`a`}\n");
}

#define SHOWN(text) "{`data`:{`text/plain`:`" text "`},`transient`:{`display_id`:`d`}}"

static void only_the_last_update_of_a_display_becomes_a_result(void **state)
{
    (void)state;
    assert_events((input[]){{RECORD_DISPLAY, SHOWN("0")},
                            {RECORD_UPDATE, SHOWN("1")},
                            {RECORD_UPDATE, SHOWN("2")},
                            {RECORD_END, "{`status`:`ok`}"},
                            {0}},
                  "{`type`:`display`,`display_id`:`d`}\n"
                  "{`type`:`result`,`is_main_result`:false,`text`:`0`}\n"
                  "{`type`:`display_update`,`display_id`:`d`,`text`:`1`}\n"
                  "{`type`:`display_update`,`display_id`:`d`,`text`:`2`}\n"
                  "{`type`:`display`,`display_id`:`d`}\n"
                  "{`type`:`result`,`is_main_result`:false,`text`:`2`}\n"
                  "{`type`:`end_of_execution`,`status`:`ok`}\n");
}

static void a_traceback_is_one_plain_bounded_string(void **state)
{
    (void)state;
    failure f = {0};
    failure_read(&f, SPAN("{\"ename\":\"\",\"traceback\":[\"\\u001b[0;31ma\\u001b[0m\",\"b\"]}"));
    assert_string_equal(buffer_string(&f.name), "Error");
    assert_string_equal(buffer_string(&f.traceback), "a\nb");

    AUTO_FREE char *content = xasprintf("{\"evalue\":\"first%*slast\"}", 3000000, "");
    failure_read(&f, span_of(content));
    assert_in_range(f.value.len, MIB, MIB + 100);
    assert_true(span_starts_with(buffer_span(&f.value), "first"));
    assert_non_null(strstr(buffer_string(&f.value), "[cellbridge: 1951433 bytes left out]"));
    assert_string_equal(f.value.data + f.value.len - 4, "last");
    failure_release(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mime_types_take_their_e2b_names),
        cmocka_unit_test(unknown_and_misshapen_entries_go_to_extra),
        cmocka_unit_test(text_loses_one_matching_pair_of_quotes),
        cmocka_unit_test(a_malformed_bundle_leaves_a_marker_and_no_part_of_itself),
        cmocka_unit_test(a_waiting_clear_happens_only_if_more_is_shown),
        cmocka_unit_test(only_the_last_update_of_a_display_becomes_a_result),
        cmocka_unit_test(a_traceback_is_one_plain_bounded_string),
    };
    return RUN_TESTS(tests);
}
