#include "server/teams/turns.h"
#include "unit.h"

enum { TWO_PROCESSORS = 2, FOR_EVER_MS = 60 * 1000 };

typedef struct {
    turn turn;
    uint64_t began_ms;
} work;

static void begin(void *data)
{
    ((work *)data)->began_ms = uv_now(uv_default_loop());
    uv_stop(uv_default_loop());
}

static void run_until_begun(const work *w)
{
    while (!w->began_ms)
        assert_true(uv_run(uv_default_loop(), UV_RUN_ONCE) || w->began_ms);
}

static void a_backlog_goes_one_at_a_time_and_in_order(void **state)
{
    (void)state;
    turns *all = turns_new(uv_default_loop(), TWO_PROCESSORS, FOR_EVER_MS);
    work works[4] = {0};
    for (size_t i = 0; i < ARRAY_LEN(works); i++)
        turn_take(all, &works[i].turn, begin, &works[i]);
    assert_true(works[0].began_ms && !works[1].began_ms);
    turn_give_up(&works[1].turn);
    turn_give_up(&works[0].turn);
    run_until_begun(&works[2]);
    assert_false(works[1].began_ms || works[3].began_ms);
    turn_give_up(&works[3].turn);
    turn_give_up(&works[2].turn);
}

static void a_rest_holds_up_only_a_backlog(void **state)
{
    (void)state;
    turns *all = turns_new(uv_default_loop(), TWO_PROCESSORS, FOR_EVER_MS);
    work works[3] = {0};
    turn_take(all, &works[0].turn, begin, &works[0]);
    turn_take(all, &works[1].turn, begin, &works[1]);
    uv_sleep(5);
    uv_update_time(uv_default_loop());
    uint64_t held_ms = uv_now(uv_default_loop()) - works[0].began_ms;
    turn_give_up_and_rest(&works[0].turn, 4);
    run_until_begun(&works[1]);
    assert_true(works[1].began_ms >= works[0].began_ms + 5 * held_ms);

    uv_sleep(2);
    uv_update_time(uv_default_loop());
    turn_give_up_and_rest(&works[1].turn, 4);
    turn_take(all, &works[2].turn, begin, &works[2]);
    assert_true(works[2].began_ms);
    turn_give_up(&works[2].turn);
}

static void rests_too_short_to_time_add_up(void **state)
{
    (void)state;
    turns *all = turns_new(uv_default_loop(), TWO_PROCESSORS, FOR_EVER_MS);
    uv_update_time(uv_default_loop());
    uint64_t start_ms = uv_now(uv_default_loop());
    for (int i = 0; i < 200; i++)
        turns_rest(all, 100 * 1000);
    work w = {0};
    turn_take(all, &w.turn, begin, &w);
    run_until_begun(&w);
    assert_true(w.began_ms >= start_ms + 20);
    turn_give_up(&w.turn);
}

static void begin_and_rest(void *data)
{
    work *w = data;
    turns *all = w->turn.of;
    begin(w);
    turn_give_up(&w->turn);
    turns_rest(all, 5 * 1000 * 1000);
}

static void work_that_rests_within_its_turn_holds_up_the_next(void **state)
{
    (void)state;
    turns *all = turns_new(uv_default_loop(), TWO_PROCESSORS, FOR_EVER_MS);
    work works[3] = {0};
    for (size_t i = 0; i < ARRAY_LEN(works); i++)
        turn_take(all, &works[i].turn, begin_and_rest, &works[i]);
    run_until_begun(&works[2]);
    assert_true(works[2].began_ms >= works[1].began_ms + 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backlog_goes_one_at_a_time_and_in_order),
        cmocka_unit_test(a_rest_holds_up_only_a_backlog),
        cmocka_unit_test(rests_too_short_to_time_add_up),
        cmocka_unit_test(work_that_rests_within_its_turn_holds_up_the_next),
    };
    return RUN_TESTS(tests);
}
