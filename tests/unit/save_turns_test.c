#include "monitor/save_turns.h"
#include "unit.h"

#include <sys/wait.h>
#include <unistd.h>

static void a_few_saves_go_at_once_and_a_crowd_of_processes_takes_turns(void **state)
{
    (void)state;
    save_turns *turns = save_turns_new(2);
    for (int i = 0; i < 64; i++)
        assert_int_equal(save_turns_take(turns, 1000), 0);
    pid_t other = fork();
    if (other == 0) {
        for (int i = 0; i < 80; i++)
            save_turns_take(turns, 1000);
        _exit(0);
    }
    assert_int_equal(waitpid(other, NULL, 0), other);
    assert_int_equal(save_turns_take(turns, 1000), 10 * 1000);
    assert_int_equal(save_turns_take(turns, 12 * 1000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_saves_go_at_once_and_a_crowd_of_processes_takes_turns),
    };
    return RUN_TESTS(tests);
}
