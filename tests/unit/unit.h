/* cmocka, and what the unit tests share. */
#pragma once

#include "base/file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { UNIT_DEADLINE_S = 300 };

/* A test that waits for ever ends its program with SIGALRM, and does not hang the run. */
#define RUN_TESTS(tests) (alarm(UNIT_DEADLINE_S), cmocka_run_group_tests(tests, NULL, NULL))

/* For a file that has these two functions. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

/* An empty folder of one test's own. */
typedef struct {
    char path[32];
    int fd;
} scratch;

static inline scratch scratch_make(void)
{
    scratch s = {.path = "/tmp/cellbridge-unit-XXXXXX"};
    assert_non_null(mkdtemp(s.path));
    s.fd = file_open_dir(AT_FDCWD, s.path, NULL);
    assert_true(s.fd >= 0);
    return s;
}

static inline void scratch_remove(scratch *s)
{
    fd_close(&s->fd);
    assert_true(file_remove_tree(AT_FDCWD, s->path, NULL));
}
