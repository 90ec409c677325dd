#include "server/sandboxes/capacity.h"
#include "server/sandboxes/private.h"

team *scope_team(const scope *sc)
{
    return sc->team;
}

scope *sandbox_owner(const sandbox *s)
{
    return s->owner;
}

bool scope_sees(const scope *sc, const scope *owner)
{
    return sc == owner || team_is_operator(sc->team);
}

bool scope_require_operator(const scope *sc, const char *what, error *err)
{
    return team_is_operator(sc->team) ||
           error_set(err, ERR_DENIED, "only the operator can %s", what);
}

sandbox *scope_find(const scope *sc, const char *id, error *err)
{
    sandbox *s = registry_find(sc->registry, id, NULL);
    if (s && scope_sees(sc, s->owner))
        return s;
    error_format(err, ERR_NOT_FOUND, "sandbox %.100s was not found", id);
    return NULL;
}

sandbox *scope_next(const scope *sc, const sandbox *previous)
{
    sandbox *s = registry_next(sc->registry, previous);
    while (s && !scope_sees(sc, s->owner))
        s = TAILQ_NEXT(s, link);
    return s;
}

sandbox *scope_previous(const scope *sc, const sandbox *next)
{
    sandbox *s = next ? TAILQ_PREV(next, sandbox_list, link)
                      : TAILQ_LAST(&sc->registry->sandboxes, sandbox_list);
    while (s && !scope_sees(sc, s->owner))
        s = TAILQ_PREV(s, sandbox_list, link);
    return s;
}

sandbox *scope_next_own(const scope *sc, const sandbox *previous)
{
    sandbox *s = registry_next(sc->registry, previous);
    while (s && s->owner != sc)
        s = TAILQ_NEXT(s, link);
    return s;
}

sandbox_limits scope_default_limits(const scope *sc, const template *t)
{
    sandbox_limits limits = {0};
    capacity_complete_limits(sc, t, &limits);
    return limits;
}

const registry_config *scope_config(const scope *sc)
{
    return sc->registry->config;
}

const registry_counts *scope_counts(const scope *sc)
{
    return team_is_operator(sc->team) ? &sc->registry->counts : NULL;
}

scope *scope_find_team(const scope *sc, const char *name, error *err)
{
    team *t = team_find(sc->registry->teams, name, NULL);
    scope *found = t ? registry_scope(sc->registry, t) : NULL;
    if (found && scope_sees(sc, found))
        return found;
    error_format(err, ERR_NOT_FOUND, "team %.100s was not found", name);
    return NULL;
}

scope *scope_next_team(const scope *sc, const scope *previous)
{
    team *t = team_is_operator(sc->team)
                  ? team_next(sc->registry->teams, previous ? previous->team : NULL)
              : previous ? NULL
                         : sc->team;
    return t ? registry_scope(sc->registry, t) : NULL;
}
