#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "unit.h"

#include <sys/stat.h>

static void write_mebibyte(int dir_fd, const char *path)
{
    unsigned seed = 1;
    AUTO_FREE char *bytes = xalloc(MIB);
    for (size_t i = 0; i < MIB; i++)
        bytes[i] = (char)rand_r(&seed);
    assert_true(file_make_parents(dir_fd, path, 0700, NULL));
    assert_true(file_write(dir_fd, path, (span){bytes, MIB}, 0600, NULL));
}

static void each_file_counts_once_and_no_link_is_followed(void **state)
{
    (void)state;
    scratch top = scratch_make();
    int dir = top.fd;
    write_mebibyte(dir, "outside/file");
    write_mebibyte(dir, "tree/a/b/file");
    write_mebibyte(dir, "tree/c/file");
    assert_int_equal(linkat(dir, "tree/c/file", dir, "tree/a/second-name", 0), 0);
    assert_int_equal(symlinkat("../outside", dir, "tree/link"), 0);

    assert_int_equal(disk_usage_of(dir, "tree") / MIB, 2);
    assert_int_equal(disk_usage_of(dir, "tree/link"), 0);
    assert_int_equal(disk_usage_of(dir, "missing"), 0);
    scratch_remove(&top);
}

static void nothing_hides_below_the_longest_path(void **state)
{
    (void)state;
    scratch top = scratch_make();
    AUTO_FD int dir = dup(top.fd);
    for (int depth = 0; depth < 1500; depth++) {
        assert_int_equal(mkdirat(dir, "deeper", 0700), 0);
        AUTO_FD int parent = dir;
        dir = file_open_dir(parent, "deeper", NULL);
    }
    uint64_t before = disk_usage_of(AT_FDCWD, top.path);
    write_mebibyte(dir, "./file");
    assert_int_equal((disk_usage_of(AT_FDCWD, top.path) - before) / MIB, 1);
    scratch_remove(&top);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_file_counts_once_and_no_link_is_followed),
        cmocka_unit_test(nothing_hides_below_the_longest_path),
    };
    return RUN_TESTS(tests);
}
