/* Finds the Python of an image that can run the kernel.
 *
 * A Python is a JSON object of what it has said of itself: "executable", "tag" (311 for 3.11),
 * "venv" (or null), "path", "site" (a folder whose .pth files it reads), "user_base", "user_site",
 * and "is_managed" (by the distribution, so that pip refuses to install). */
#pragma once

#include <jansson.h>

/* NULL, once it has printed why that one will not do. */
json_t *interpreters_ask(const char *program, const json_t *env);

/* The first that will do, as the image's own programs would find it, or NULL. */
json_t *interpreters_find(const json_t *env);
