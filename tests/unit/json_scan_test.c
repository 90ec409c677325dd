#include "base/json.h"
#include "base/json_scan.h"
#include "unit.h"

static bool rewrite(span text, buffer *out)
{
    json_scan scan = json_scan_begin(text);
    json_slice value;
    if (!json_scan_value(&scan, &value) || !json_scan_finish(&scan))
        return false;
    json_scan_write(out, value);
    return true;
}

static void assert_rewritten(const char *text, const char *expected)
{
    AUTO_BUFFER buffer out = {0};
    assert_true(rewrite(span_of(text), &out));
    assert_string_equal(buffer_string(&out), expected);
}

static void numbers_keep_their_spelling(void **state)
{
    (void)state;
    const char *numbers = "[0.1, 1.0, -0, 1E+400, 123456789012345678901234567890]";
    assert_rewritten(numbers, numbers);
    assert_rewritten("[0.10,\n1.0]", "[0.10,1.0]");
}

static void what_kernels_send_becomes_strict_ascii(void **state)
{
    (void)state;
    assert_rewritten("[NaN, Infinity, -Infinity, \"NaN\"]", "[null,null,null,\"NaN\"]");
    assert_rewritten("\"\xE2\x82\xAC \xE2\x80\xA8\"", "\"\\u20ac \\u2028\"");
    assert_rewritten("\"\xC3(\"", "\"\\ufffd(\"");
    assert_rewritten("\"\\udbff \\udc00\"", "\"\\ufffd \\ufffd\"");
    assert_rewritten("\"\\ud83d\\ude00\"", "\"\\ud83d\\ude00\"");
    assert_rewritten("{\r\n\t\"a\\u0000\" : true }", "{\"a\\u0000\":true}");
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    static const char *const mistakes[] = {
        "",       "{",   "[1,]",  "[,1]",       "{\"a\"}", "{\"a\":}", "{1:2}",     "[1 2]",
        "01",     "1.",  "-",     "1e",         "tru",     "\"a",      "\"\\x\"",   "\"\\u12\"",
        "\"\n\"", "[1}", "{} {}", "{\"a\":1,}", "nan",     "\"\\",     "{\"a\" 1}", "]"};
    for (size_t i = 0; i < ARRAY_LEN(mistakes); i++) {
        AUTO_BUFFER buffer out = {0};
        if (rewrite(span_of(mistakes[i]), &out))
            fail_msg("accepted %s", mistakes[i]);
    }
}

static void depth_has_a_limit(void **state)
{
    (void)state;
    for (size_t depth = JSON_SCAN_MAX_DEPTH; depth <= JSON_SCAN_MAX_DEPTH + 1; depth++) {
        AUTO_BUFFER buffer text = {0};
        AUTO_BUFFER buffer out = {0};
        for (size_t i = 0; i < 2 * depth; i++)
            buffer_add_text(&text, i < depth ? "[" : "]");
        assert_int_equal(rewrite(buffer_span(&text), &out), depth == JSON_SCAN_MAX_DEPTH);
    }
}

static void members_are_found_at_the_top_level_only(void **state)
{
    (void)state;
    span object =
        SPAN("{\"in\":{\"n\":1},\"s\":\"\\\"n\\\":2\",\"text\\/plain\":\"a\\nb\",\"n\":-3}");
    assert_int_equal(json_slice_integer(json_scan_member(object, "n"), 0), -3);
    assert_int_equal(json_slice_integer(json_scan_member(object, "s"), 7), 7);
    assert_int_equal(json_scan_member(object, "missing").text.len, 0);
    assert_int_equal(json_scan_member(SPAN("[\"n\"]"), "n").text.len, 0);
    assert_int_equal(json_slice_integer((json_slice){.text = SPAN("9999999999999999999")}, 7), 7);
    AUTO_BUFFER buffer text = {0};
    json_slice_decode(json_scan_member(object, "text/plain"), &text);
    assert_string_equal(buffer_string(&text), "a\nb");
}

static json_t *random_string(unsigned *seed)
{
    static const char *const pieces[] = {"a",
                                         "\"",
                                         "\\",
                                         "/",
                                         "\n",
                                         "\x01",
                                         "\x7F",
                                         "\xC3\xA9",
                                         "\xF0\x9F\x98\x80",
                                         "0123456789abcdefg"};
    AUTO_BUFFER buffer text = {0};
    for (int count = rand_r(seed) % 8; count > 0; count--)
        buffer_add_text(&text, pieces[rand_r(seed) % ARRAY_LEN(pieces)]);
    return json_string(buffer_string(&text));
}

static json_t *random_value(unsigned *seed, int depth)
{
    int kind = rand_r(seed) % (depth > 0 ? 7 : 5);
    if (kind < 5) {
        return kind == 0   ? json_null()
               : kind == 1 ? json_boolean(rand_r(seed) % 2)
               : kind == 2 ? json_integer(rand_r(seed) - RAND_MAX / 2)
               : kind == 3 ? json_real(rand_r(seed) / 7e-20)
                           : random_string(seed);
    }
    json_t *container = kind == 5 ? json_array() : json_object();
    for (int count = rand_r(seed) % 5; count > 0; count--) {
        AUTO_JSON json_t *key = random_string(seed);
        if (kind == 5)
            json_array_append_new(container, random_value(seed, depth - 1));
        else
            json_object_set_new(container, json_string_value(key), random_value(seed, depth - 1));
    }
    return container;
}

static char *random_text(unsigned *seed, const json_t *value)
{
    const size_t styles[] = {JSON_COMPACT, JSON_INDENT(2), JSON_ENSURE_ASCII, JSON_ESCAPE_SLASH};
    return json_dumps(value, styles[rand_r(seed) % ARRAY_LEN(styles)] | JSON_ENCODE_ANY);
}

static void any_value_is_rewritten_as_an_equal_one(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_JSON json_t *value = random_value(&seed, 4);
        AUTO_FREE char *text = random_text(&seed, value);
        AUTO_BUFFER buffer out = {0};
        assert_true(rewrite(span_of(text), &out));
        for (size_t i = 0; i < out.len; i++)
            assert_in_range(out.data[i], ' ', 0x7F);
        AUTO_JSON json_t *again = json_loadb(out.data, out.len, JSON_DECODE_ANY, NULL);
        assert_true(json_equal(value, again));
    }
}

static void damaged_text_is_judged_as_jansson_judges_it(void **state)
{
    (void)state;
    static const char damage[] = "{}[]\",:\\ -0.etn\n";
    unsigned seed = 2;
    int refused = 0;
    for (int round = 0; round < 20000; round++) {
        AUTO_JSON json_t *value = random_value(&seed, 3);
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        text[rand_r(&seed) % strlen(text)] = damage[rand_r(&seed) % strlen(damage)];
        json_error_t why;
        AUTO_JSON json_t *parsed = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
        /* Only jansson minds these. */
        if (!parsed && (strstr(why.text, "Unicode") || strstr(why.text, "NUL") ||
                        json_error_code(&why) == json_error_numeric_overflow))
            continue;
        AUTO_BUFFER buffer out = {0};
        if (rewrite(span_of(text), &out) != (parsed != NULL))
            fail_msg("disagreed about %s", text);
        refused += !parsed;
    }
    assert_in_range(refused, 5000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_their_spelling),
        cmocka_unit_test(what_kernels_send_becomes_strict_ascii),
        cmocka_unit_test(mistakes_are_refused),
        cmocka_unit_test(depth_has_a_limit),
        cmocka_unit_test(members_are_found_at_the_top_level_only),
        cmocka_unit_test(any_value_is_rewritten_as_an_equal_one),
        cmocka_unit_test(damaged_text_is_judged_as_jansson_judges_it),
    };
    return RUN_TESTS(tests);
}
