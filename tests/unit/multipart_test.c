#include "form_transcript.h"
#include "unit.h"

static bool parse(span body, size_t piece_len, buffer *transcript, error *err)
{
    multipart *m = multipart_new("multipart/form-data; x=\"; boundary=no\"; Boundary=\"edge\"",
                                 &transcribe, transcript, err);
    bool ok = feed_in_pieces(m, body, piece_len, err);
    multipart_free(m);
    return ok;
}

static void parts_do_not_depend_on_where_the_body_is_cut(void **state)
{
    (void)state;
    span body = SPAN("preamble\r\n--edge\r\n"
                     "Content-Type: text/plain; name=wrong\r\n"
                     "content-disposition: form-data; filename=\"a; name=b\"; name=file\r\n\r\n"
                     "one\r\n--edg\r\n-\r\n--edge \r\n"
                     "Content-Disposition: form-data; name=\"empty\"\r\n\r\n"
                     "\r\n--edge--\r\nepilogue\r\n--edge\r\n");
    for (size_t piece_len = 1; piece_len <= body.len; piece_len++) {
        AUTO_BUFFER buffer transcript = {0};
        assert_true(parse(body, piece_len, &transcript, NULL));
        assert_string_equal(buffer_string(&transcript),
                            "<file|a; name=b>one\r\n--edg\r\n-<empty|none>");
    }
}

static void only_what_senders_escape_is_unescaped(void **state)
{
    (void)state;
    span body = SPAN("--edge\r\nContent-Disposition: form-data; name=\"file\"; "
                     "filename=\"%22\\\"%0A\\\\ %20 \\n\"\r\n\r\n\r\n--edge--");
    AUTO_BUFFER buffer transcript = {0};
    assert_true(parse(body, body.len, &transcript, NULL));
    assert_string_equal(buffer_string(&transcript), "<file|\"\"\n\\ %20 \\n>");
}

static void endless_headers_are_refused(void **state)
{
    (void)state;
    AUTO_BUFFER buffer body = {0};
    buffer_printf(&body, "--edge\r\nX: %0100000d", 0);
    AUTO_BUFFER buffer transcript = {0};
    error err = {0};
    assert_false(parse(buffer_span(&body), KIB, &transcript, &err));
    assert_non_null(strstr(err.message, "headers are past"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_do_not_depend_on_where_the_body_is_cut),
        cmocka_unit_test(only_what_senders_escape_is_unescaped),
        cmocka_unit_test(endless_headers_are_refused),
    };
    return RUN_TESTS(tests);
}
