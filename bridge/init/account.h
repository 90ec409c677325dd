/* The sandbox's users. `user` and `root` are built in, so they outlast a damaged /etc/passwd. */
#pragma once

#include "base/json.h"

#include <sys/types.h>

enum { ACCOUNT_NAME_SIZE = 64, ACCOUNT_HOME_SIZE = 256 };

typedef struct {
    uid_t uid;
    gid_t gid;
    char name[ACCOUNT_NAME_SIZE];
    char home[ACCOUNT_HOME_SIZE];
} account;

/* NULL or "" is `user`. An unknown name is ERR_UNAUTHENTICATED; one whose id this sandbox was not
 * given is ERR_DENIED. */
MUST_CHECK bool account_find(const char *name, account *out, error *err);

/* Each writes the name of an id, or else its number, and returns name. */
char *account_user_name(uid_t uid, char name[ACCOUNT_NAME_SIZE]);
char *account_group_name(gid_t gid, char name[ACCOUNT_NAME_SIZE]);

/* The variables that a command of this user starts with, overlaid with extra (or NULL). */
json_t *account_environment(const account *who, json_t *extra);
/* Init's, which that starts from. */
json_t *account_own_environment(void);

/* Makes the open file this user's. */
MUST_CHECK bool account_own(const account *who, int fd, error *err);

/* For a new child: takes this user's ids and, unless it is root, gives up every capability. */
MUST_CHECK bool account_become(const account *who, error *err);
