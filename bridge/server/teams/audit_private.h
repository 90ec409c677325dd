/* What writing and searching the audit record share. */
#pragma once

#include "server/teams/audit.h"

/* Every line begins so, and its time then sorts as text. */
#define AUDIT_LINE_START "{\"timestamp\":\""

enum { AUDIT_DATE_LEN = sizeof "2000-01-01" - 1 };

struct audit {
    uv_loop_t *loop;
    char *dir;
    team_list *teams;
    int64_t last_us;
    const audit_remote *operations; /* or NULL */
    void *remote;
    /* The file that was last written to. */
    int fd;
    const team *fd_team;
    int64_t fd_day;
    int64_t fd_bytes;
    bool is_failing;
    /* What has been told in this hour, of what is told only once in each. */
    json_t *told;
    int64_t told_hour;
    uint32_t days;
    uv_timer_t pruning_timer;
};
