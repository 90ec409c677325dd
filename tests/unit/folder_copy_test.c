/* What the end-to-end tests of forks cannot reach: an ordinary user's whiteouts, and ids in ACLs.
 */
#include "monitor/layer_copy.h"

#include "base/file.h"
#include "isolation/identity.h"
#include "isolation/linux/userns.h"
#include "unit.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#define ACL_NAME "system.posix_acl_access"

enum { ORDINARY_UID = 54321, USER_ID = 1000 };

static int set_up(void **state)
{
    *state = mkdtemp(strdup("/var/tmp/folder-copy-test-XXXXXX"));
    return chdir(*state);
}

static int tear_down(void **state)
{
    AUTO_FREE char *dir = *state;
    return chdir("/") == 0 && file_remove_tree(AT_FDCWD, dir, NULL) ? 0 : -1;
}

static bool copy(uint32_t from_slot, uint32_t to_slot)
{
    layer_copy_shift shift = {identity_slot_base(from_slot), identity_slot_base(to_slot),
                              IDENTITY_SLOT_SIZE};
    AUTO_FD int from = file_open_dir(AT_FDCWD, "from", NULL);
    AUTO_FD int to = mkdir("to", 0700) == 0 ? file_open_dir(AT_FDCWD, "to", NULL) : -1;
    return layer_copy(from, to, "files", shift, NULL);
}

static bool become_ordinary(void)
{
    return geteuid() != 0 ||
           (chown(".", ORDINARY_UID, ORDINARY_UID) == 0 && setgid(ORDINARY_UID) == 0 &&
            setuid(ORDINARY_UID) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static bool make_and_copy_shut_folder(void)
{
    return file_make_dirs(AT_FDCWD, "from/files/shut", 0700, NULL) &&
           mknod("from/files/shut/deleted", S_IFCHR, 0) == 0 &&
           setxattr("from/files/shut", "user.overlay.opaque", "y", 1, 0) == 0 &&
           chmod("from/files/shut", 0) == 0 && userns_enter(userns_new_outer(NULL), NULL) &&
           copy(0, 0);
}

static void an_ordinary_user_copies_whiteouts_in_a_folder_it_cannot_read(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0)
        _exit(!(become_ordinary() && make_and_copy_shut_folder()));
    int outcome = -1;
    waitpid(child, &outcome, 0);
    assert_int_equal(outcome, 0);

    struct stat status;
    assert_int_equal(stat("to/files/shut", &status), 0);
    assert_int_equal(status.st_mode, S_IFDIR);
    assert_int_equal(chmod("to/files/shut", 0700), 0);
    assert_int_equal(getxattr("to/files/shut", "user.overlay.opaque", NULL, 0), 1);
    assert_int_equal(lstat("to/files/shut/deleted", &status), 0);
    assert_true(S_ISCHR(status.st_mode) && status.st_rdev == 0);
}

/* Only root has slots, so for anybody else nothing may move. */
static void ids_in_an_access_list_move_to_the_new_slot(void **state)
{
    (void)state;
    uint32_t before = identity_has_slots() ? identity_slot_base(3) + USER_ID : geteuid();
    uint32_t after = identity_has_slots() ? identity_slot_base(8) + USER_ID : geteuid();
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{POSIX_ACL_XATTR_VERSION},
             {{ACL_USER_OBJ, ACL_READ, 0},
              {ACL_USER, ACL_READ, before},
              {ACL_GROUP_OBJ, 0, 0},
              {ACL_MASK, ACL_READ, 0},
              {ACL_OTHER, 0, 0}}};
    assert_true(file_make_dirs(AT_FDCWD, "from/files", 0700, NULL));
    assert_true(file_write(AT_FDCWD, "from/files/file", SPAN("x"), 0600, NULL));
    assert_int_equal(setxattr("from/files/file", ACL_NAME, &acl, sizeof acl, 0), 0);

    assert_true(copy(3, 8));
    assert_int_equal(getxattr("to/files/file", ACL_NAME, &acl, sizeof acl), sizeof acl);
    assert_int_equal(acl.entries[1].e_id, after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_ordinary_user_copies_whiteouts_in_a_folder_it_cannot_read),
        TEST(ids_in_an_access_list_move_to_the_new_slot),
    };
    return RUN_TESTS(tests);
}
