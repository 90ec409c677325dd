/* A sandbox as it is stored. docs/internals/formats.md describes the format. */
#pragma once

#include "server/sandboxes/private.h"

json_t *record_from_sandbox(const sandbox *s);

/* A new sandbox that is not yet in the registry. */
sandbox *record_to_sandbox(registry *r, const char *id, json_t *record, error *err);

json_t *record_from_settings(const sandbox_settings *settings);

/* The settings then hold references, which record_release_settings drops. */
MUST_CHECK bool record_to_settings(json_t *record, sandbox_settings *settings, error *err);
void record_release_settings(sandbox_settings *settings);
