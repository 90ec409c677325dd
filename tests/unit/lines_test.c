#include "base/lines.h"
#include "unit.h"

static void lines_are_the_same_however_the_stream_is_cut(void **state)
{
    (void)state;
    const span stream = SPAN("one\n\nthree \0 and more\nunfinished");
    for (size_t piece_len = 1; piece_len <= stream.len; piece_len++) {
        AUTO_LINES lines reader = {0};
        AUTO_BUFFER buffer seen = {0};
        for (span rest = stream; rest.len > 0; rest = span_after(rest, piece_len)) {
            buffer_add(&reader.pending, span_head(rest, piece_len));
            for (span line; lines_next(&reader, &line);) {
                buffer_add(&seen, line);
                buffer_add_text(&seen, "|");
            }
        }
        assert_true(span_equal(buffer_span(&seen), SPAN("one||three \0 and more|")));
        assert_true(span_is(buffer_span(&reader.pending), "unfinished"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_the_same_however_the_stream_is_cut),
    };
    return RUN_TESTS(tests);
}
