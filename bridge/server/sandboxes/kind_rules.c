#include "server/sandboxes/kind_rules.h"

static bool check(const scope *owner, isolation_kind kind, error *err)
{
    const char *name = isolation_kind_name(kind);
    const char *of_bridge = scope_config(owner)->only_isolation;
    const char *of_team = team_get_rules(owner->team)->isolation;
    if (of_bridge && strcmp(of_bridge, name) != 0)
        return error_set(err, ERR_DENIED, "this bridge allows only the isolation %s, not %s",
                         of_bridge, name);
    return !of_team || strcmp(of_team, name) == 0 ||
           error_set(err, ERR_DENIED, "the team %s may use only the isolation %s, not %s",
                     team_name(owner->team), of_team, name);
}

bool kind_rules_choose(const scope *owner, sandbox_settings *settings, error *err)
{
    bool is_named = TAKE_VALUE(settings->names_isolation, false);
    if (!is_named && !check(owner, ISOLATION_NAMESPACES, NULL))
        settings->isolation = ISOLATION_GVISOR;
    return check(owner, settings->isolation, err);
}

bool kind_rules_check(const sandbox *s, error *err)
{
    return check(s->owner, s->settings.isolation, err) ||
           error_wrap(err, "sandbox %s cannot run%s", s->id,
                      s->settings.isolation == ISOLATION_NAMESPACES
                          ? ", though a fork of it can, under gVisor"
                          : "");
}
