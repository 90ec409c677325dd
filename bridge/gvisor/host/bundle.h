/* What runsc is given: the container as it is to see it, and the OCI configuration. */
#pragma once

#include "base/json.h"

#define BUNDLE_DIR "/bundle"

/* From the start of protocol/gvisor.h. The caller has a mount namespace of its own. */
MUST_CHECK bool bundle_prepare(const json_t *start, error *err);

/* Adds what the guest reads when it boots, which one that is restored does not need. */
MUST_CHECK bool bundle_add_boot_files(const json_t *start, error *err);
