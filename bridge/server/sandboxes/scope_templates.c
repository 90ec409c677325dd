/* The templates that a scope sees. Those that were built on the host are for every team. */
#include "server/sandboxes/private.h"

char *scope_find_template(const scope *sc, const char *name, error *err)
{
    return isolation_find_template(sc->registry->config->isolation, name, err);
}

template *scope_open_template(const scope *sc, const char *name, error *err)
{
    AUTO_FREE char *dir = scope_find_template(sc, name, err);
    return dir ? isolation_open_template(sc->registry->config->isolation, dir, err) : NULL;
}

json_t *scope_template_catalog(const scope *sc)
{
    return isolation_template_catalog(sc->registry->config->isolation, NULL);
}
