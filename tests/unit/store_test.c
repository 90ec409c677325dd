#include "server/store/store.h"

#include "base/alloc.h"
#include "base/file.h"
#include "unit.h"

typedef struct {
    scratch dir;
    char *path;
    uv_loop_t loop;
    int reports;
} fixture;

static int set_up(void **state)
{
    fixture *f = *state = xalloc(sizeof *f);
    f->dir = scratch_make();
    f->path = xasprintf("%s/state.db", f->dir.path);
    return uv_loop_init(&f->loop);
}

static int tear_down(void **state)
{
    AUTO_FREE fixture *f = *state;
    uv_run(&f->loop, UV_RUN_DEFAULT);
    scratch_remove(&f->dir);
    free(f->path);
    return uv_loop_close(&f->loop);
}

static void count_report(void *data, const error *err)
{
    assert_null(err);
    ((fixture *)data)->reports++;
}

static void writes_are_applied_in_order_and_outlast_the_store(void **state)
{
    enum { WRITES = 500 };
    fixture *f = *state;
    store *s = store_open(&f->loop, f->path, NULL);
    for (int n = 1; n <= WRITES; n++) {
        AUTO_JSON json_t *record = json_pack("{si ss}", "n", n, "text", "'); DROP TABLE é");
        store_write(s, "kind", n % 2 ? "odd" : "even", record,
                    n % 50 ? STORE_WRITTEN : STORE_SYNCED, count_report, f);
    }
    store_write(s, "kind", "odd", NULL, STORE_SYNCED, count_report, f);
    store_write(s, "another kind", "even", NULL, STORE_SYNCED, count_report, f);
    assert_int_equal(f->reports, 0);
    while (f->reports < WRITES + 2)
        uv_run(&f->loop, UV_RUN_ONCE);
    store_free(s);
    uv_run(&f->loop, UV_RUN_DEFAULT);

    s = store_open(&f->loop, f->path, NULL);
    AUTO_JSON json_t *found = store_load(s, "kind", NULL);
    AUTO_JSON json_t *expected =
        json_pack("{s{si ss}}", "even", "n", WRITES, "text", "'); DROP TABLE é");
    assert_true(json_equal(found, expected));
    store_free(s);
}

static void a_file_that_is_no_database_is_refused_and_left_alone(void **state)
{
    fixture *f = *state;
    const span content = SPAN("This text is not the header of any SQLite database.");
    assert_true(file_write(AT_FDCWD, f->path, content, 0600, NULL));
    error err = {0};
    assert_null(store_open(&f->loop, f->path, &err));
    assert_non_null(strstr(err.message, "not a database"));
    AUTO_BUFFER buffer after = {0};
    assert_true(file_read(AT_FDCWD, f->path, MIB, &after, NULL));
    assert_true(span_equal(buffer_span(&after), content));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(writes_are_applied_in_order_and_outlast_the_store),
        TEST(a_file_that_is_no_database_is_refused_and_left_alone),
    };
    return RUN_TESTS(tests);
}
