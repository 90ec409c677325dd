/* The other side of template_pin(), for pruning. */
#pragma once

#include <stdbool.h>

/* Whether any folder still pins the version in version_dir. True where that cannot be told. */
bool pin_exists(const char *version_dir);
