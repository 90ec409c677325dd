#include "isolation/linux/own_cgroups.h"
#include "unit.h"

/* Each pair is a file's path and its text. */
static scratch machine_with(const char *const *files)
{
    scratch root = scratch_make();
    for (; *files; files += 2) {
        assert_true(file_make_parents(root.fd, files[0], 0700, NULL));
        assert_true(file_write(root.fd, files[0], span_of(files[1]), 0600, NULL));
    }
    return root;
}

static void expect(const char *const *files, uint64_t memory_bytes, uint32_t cpu_count)
{
    scratch root = machine_with(files);
    uint32_t all_cpus = own_cgroups_cpu_count("/nonexistent");
    assert_int_equal(own_cgroups_memory_bytes(root.path),
                     memory_bytes ?: own_cgroups_memory_bytes("/nonexistent"));
    assert_int_equal(own_cgroups_cpu_count(root.path),
                     cpu_count && cpu_count < all_cpus ? cpu_count : all_cpus);
    scratch_remove(&root);
}

static void under_v2_the_lowest_limit_above_counts(void **state)
{
    (void)state;
    expect((const char *[]){"proc/self/cgroup", "0::/pod/container/leaf\n",
                            "sys/fs/cgroup/pod/memory.max", "268435456\n",
                            "sys/fs/cgroup/pod/cpu.max", "max 100000\n",
                            "sys/fs/cgroup/pod/container/memory.max", "536870912\n",
                            "sys/fs/cgroup/pod/container/cpu.max", "50000 100000\n",
                            "sys/fs/cgroup/pod/container/leaf/memory.max", "max\n", NULL},
           256 * MIB, 1);
}

static void a_quota_is_rounded_up(void **state)
{
    (void)state;
    expect((const char *[]){"proc/self/cgroup", "0::/\n", "sys/fs/cgroup/cpu.max",
                            "110000 100000\n", NULL},
           0, 2);
}

static void under_v1_a_containers_cgroup_is_at_the_top(void **state)
{
    (void)state;
    expect((const char *[]){"proc/self/cgroup",
                            "5:cpuset:/\n4:memory:/pod/c\n3:cpu,cpuacct:/pod/c\n0::/\n",
                            "sys/fs/cgroup/memory/memory.limit_in_bytes", "268435456\n",
                            "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n",
                            "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n", NULL},
           256 * MIB, 1);
}

static void under_v1_no_limit_leaves_the_machines(void **state)
{
    (void)state;
    expect((const char *[]){"proc/self/cgroup", "4:memory:/\n3:cpu:/\n",
                            "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n",
                            "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n",
                            "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n", NULL},
           0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(under_v2_the_lowest_limit_above_counts),
        cmocka_unit_test(a_quota_is_rounded_up),
        cmocka_unit_test(under_v1_a_containers_cgroup_is_at_the_top),
        cmocka_unit_test(under_v1_no_limit_leaves_the_machines),
    };
    return RUN_TESTS(tests);
}
