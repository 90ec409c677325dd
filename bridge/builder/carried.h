/* A template version that travels in an export. Only the command line, with the rights of whoever
 * owns the template store, puts one in or takes one out; the bridge does neither. */
#pragma once

#include "protocol/export_file.h"

/* `wanted` is the "template" of an export's manifest. */

/* Writes that version from the store, as the part EXPORT_PART_TEMPLATE. */
MUST_CHECK bool carried_template_write(const json_t *wanted, int fd, error *err);

/* Adds the version that follows the manifest, if one does and the store lacks it. It becomes
 * current only if the store has no template of that name. */
MUST_CHECK bool carried_template_install(const json_t *wanted, export_reader *reader, error *err);
