#include "abandon.h"
#include "base/alloc.h"
#include "base/file.h"
#include "protocol/supervisor.h"
#include "supervisor/context/context_file.h"
#include "unit.h"

#include <sys/stat.h>

typedef struct {
    scratch dir;
    uv_loop_t loop;
    context_file *file;
    error err;
} fixture;

static void close_file(fixture *f)
{
    abandon(&f->loop, TAKE(f->file));
}

static void reopen(fixture *f)
{
    close_file(f);
    f->file = context_file_open(&f->loop, f->dir.fd, &f->err);
}

static int set_up(void **state)
{
    fixture *f = *state = xalloc(sizeof *f);
    f->dir = scratch_make();
    uv_loop_init(&f->loop);
    reopen(f);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE fixture *f = *state;
    close_file(f);
    scratch_remove(&f->dir);
    return uv_loop_close(&f->loop);
}

static void put(fixture *f, const char *id, int value)
{
    context_file_put(f->file, json_pack("{ss si}", "id", id, "n", value));
}

static void assert_entries(const fixture *f, const char *expected)
{
    AUTO_BUFFER buffer text = {0};
    const char *id;
    const json_t *entry;
    json_object_foreach ((json_t *)context_file_entries(f->file), id, entry)
        buffer_printf(&text, "%s=%d ", id, (int)json_get_integer(entry, "n", -1));
    assert_string_equal(buffer_string(&text), expected);
}

static void the_last_change_holds_and_the_file_stays_small(void **state)
{
    fixture *f = *state;
    put(f, "b", 0);
    put(f, "gone", 0);
    put(f, "a", 1);
    context_file_remove(f->file, "gone");
    for (int i = 1; i <= 30000; i++)
        put(f, "b", i);
    reopen(f);
    assert_entries(f, "b=30000 a=1 ");
    struct stat status;
    assert_int_equal(fstatat(f->dir.fd, SUPERVISOR_CONTEXTS_FILE, &status, 0), 0);
    assert_true(status.st_size < 300000);
}

static void a_torn_line_spoils_no_later_change(void **state)
{
    fixture *f = *state;
    span torn = SPAN("{\"version\":1}\n{\"id\":\"a\",\"n\":1}\n{\"id\":\"a\",\"n");
    assert_true(file_write(f->dir.fd, SUPERVISOR_CONTEXTS_FILE, torn, 0600, NULL));
    reopen(f);
    put(f, "b", 2);
    reopen(f);
    assert_entries(f, "a=1 b=2 ");
}

static void a_newer_format_is_refused(void **state)
{
    fixture *f = *state;
    span newer = SPAN("{\"version\":2}\n");
    assert_true(file_write(f->dir.fd, SUPERVISOR_CONTEXTS_FILE, newer, 0600, NULL));
    reopen(f);
    assert_null(f->file);
    assert_non_null(strstr(f->err.message, "newer"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_last_change_holds_and_the_file_stays_small),
        TEST(a_torn_line_spoils_no_later_change),
        TEST(a_newer_format_is_refused),
    };
    return RUN_TESTS(tests);
}
