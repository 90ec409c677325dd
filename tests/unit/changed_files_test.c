/* Both ways of finding changed files must give the same answers. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "core/files/changed_files.h"
#include "core/files/file_time.h"
#include "unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

typedef struct {
    scratch root;
    changed_files *files;
} folder;

static bool inotify_is_used_up;

/* Replaces the C library's, since really using up the user's instances would harm others. */
int inotify_init1(int flags)
{
    errno = EMFILE;
    return inotify_is_used_up ? -1 : (int)syscall(SYS_inotify_init1, flags);
}

static void put(const folder *f, const char *path, const char *text)
{
    assert_true(file_make_parents(f->root.fd, path, 0755, NULL));
    assert_true(file_write(f->root.fd, path, span_of(text), 0644, NULL));
}

static void put_many(const folder *f, const char *prefix, int count)
{
    for (int n = 0; n < count; n++) {
        AUTO_FREE char *path = xasprintf("%s%d", prefix, n);
        put(f, path, "");
    }
}

static int open_small(void **state)
{
    folder *f = *state = xalloc(sizeof *f);
    f->root = scratch_make();
    f->files = changed_files_new(f->root.path);
    return 0;
}

static int open_large(void **state)
{
    open_small(state);
    put_many(*state, "bulk/", 100);
    return 0;
}

static int open_large_without_inotify(void **state)
{
    inotify_is_used_up = true;
    return open_large(state);
}

static int close_folder(void **state)
{
    inotify_is_used_up = false;
    folder *f = *state;
    changed_files_free(f->files);
    scratch_remove(&f->root);
    free(f);
    return 0;
}

static json_t *end_cell(const folder *f)
{
    AUTO_BUFFER buffer out = {0};
    changed_files_end(f->files, &out);
    return out.len ? json_parse_object(buffer_span(&out), NULL) : json_object();
}

/* Ends the cell, checks its report against "path:size " entries, and begins the next. */
static void expect(const folder *f, const char *expected)
{
    AUTO_JSON json_t *report = end_cell(f);
    AUTO_BUFFER buffer listed = {0};
    size_t index;
    json_t *file;
    json_array_foreach (json_object_get(report, "files"), index, file)
        buffer_printf(&listed, "%s:%d ", json_get_string(file, "path") + strlen(f->root.path) + 1,
                      (int)json_get_integer(file, "size", -1));
    if (json_object_get(report, "files_incomplete"))
        buffer_add_text(&listed, "...");
    assert_string_equal(buffer_string(&listed), expected);
    changed_files_begin(f->files);
}

static void reports_a_cells_own_changes(void **state)
{
    folder *f = *state;
    put(f, "old", "1");
    changed_files_begin(f->files);
    expect(f, "");

    put(f, "new/deep/a", "abc");
    put(f, "gone", "x");
    unlinkat(f->root.fd, "gone", 0);
    put(f, ".git/index", "x");
    put(f, "__pycache__/m.pyc", "x");
    assert_int_equal(symlinkat("old", f->root.fd, "link"), 0);
    expect(f, "new/deep/a:3 ");

    for (int round = 0; round < 20; round++) {
        put(f, "old", round % 2 ? "1" : "2");
        expect(f, "old:1 ");
    }

    renameat(f->root.fd, "new", f->root.fd, "moved");
    expect(f, "moved/deep/a:3 ");
    put(f, "moved/deep/b", "");
    expect(f, "moved/deep/b:0 ");

    json_decref(end_cell(f));
    put(f, "uploaded/between", "cells");
    changed_files_begin(f->files);
    expect(f, "");
}

static void sees_a_write_through_a_memory_map(void **state)
{
    folder *f = *state;
    put(f, "mapped", "aa");
    changed_files_begin(f->files);
    int fd = openat(f->root.fd, "mapped", O_RDWR | O_CLOEXEC);
    char *bytes = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    bytes[0] = 'b';
    munmap(bytes, 2);
    close(fd);
    expect(f, "mapped:2 ");
}

static void says_when_the_list_is_cut(void **state)
{
    folder *f = *state;
    changed_files_begin(f->files);
    put_many(f, "many", CHANGED_FILES_MAX_LISTED + 1);
    AUTO_JSON json_t *report = end_cell(f);
    assert_int_equal(json_array_size(json_object_get(report, "files")), CHANGED_FILES_MAX_LISTED);
    assert_true(json_is_true(json_object_get(report, "files_incomplete")));
}

static void a_small_folder_takes_no_inotify_instance(void **state)
{
    folder *f = *state;
    changed_files_begin(f->files);
    json_decref(end_cell(f));
    assert_int_equal(changed_files_rest(f->files), -1);

    put_many(f, "bulk/", 100);
    changed_files_begin(f->files);
    json_decref(end_cell(f));
    assert_in_range(changed_files_rest(f->files), 1, CHANGED_FILES_IDLE_MS);
}

static void an_overflow_of_events_loses_no_file(void **state)
{
    folder *f = *state;
    AUTO_BUFFER buffer limit = {0};
    assert_true(file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", KIB, &limit, NULL));
    put(f, "a", "");
    put(f, "b", "");
    changed_files_begin(f->files);
    for (long n = strtol(buffer_string(&limit), NULL, 10); n >= 0; n--)
        assert_int_equal(fchmodat(f->root.fd, n % 2 ? "a" : "b", 0644, 0), 0);
    put(f, "zz", "late");
    AUTO_JSON json_t *report = end_cell(f);
    json_t *files = json_object_get(report, "files");
    assert_int_equal(json_get_integer(json_array_get(files, json_array_size(files) - 1), "size", 0),
                     4);
    assert_true(json_is_true(json_object_get(report, "files_incomplete")));
}

static void says_when_a_folder_is_too_large_to_compare(void **state)
{
    folder *f = *state;
    put_many(f, "more/", 5000);
    changed_files_begin(f->files);
    expect(f, "...");
}

/* Runs quiet cells until every file's time lies in the past, after which the snapshot is kept. */
static void let_settle(const folder *f)
{
    for (int64_t written_ns = clock_epoch_ns(); file_time_now_ns() <= written_ns;)
        expect(f, "");
    expect(f, "");
}

static void a_kept_snapshot_misses_no_change(void **state)
{
    folder *f = *state;
    put(f, "deep/old", "1");
    changed_files_begin(f->files);
    let_settle(f);
    put(f, "deep/old", "2");
    expect(f, "deep/old:1 ");

    let_settle(f);
    put(f, "deep/new", "");
    expect(f, "deep/new:0 ");

    let_settle(f);
    json_decref(end_cell(f));
    put(f, "between cells", "");
    changed_files_begin(f->files);
    expect(f, "");
}

#define IN_BOTH_SIZES(test)                                                                        \
    cmocka_unit_test_setup_teardown(test, open_small, close_folder),                               \
        cmocka_unit_test_setup_teardown(test, open_large, close_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_SIZES(reports_a_cells_own_changes),
        cmocka_unit_test_setup_teardown(reports_a_cells_own_changes, open_large_without_inotify,
                                        close_folder),
        cmocka_unit_test_setup_teardown(says_when_a_folder_is_too_large_to_compare,
                                        open_large_without_inotify, close_folder),
        cmocka_unit_test_setup_teardown(a_kept_snapshot_misses_no_change, open_small, close_folder),
        IN_BOTH_SIZES(sees_a_write_through_a_memory_map),
        IN_BOTH_SIZES(says_when_the_list_is_cut),
        cmocka_unit_test_setup_teardown(a_small_folder_takes_no_inotify_instance, open_small,
                                        close_folder),
        cmocka_unit_test_setup_teardown(an_overflow_of_events_loses_no_file, open_large,
                                        close_folder),
    };
    return RUN_TESTS(tests);
}
