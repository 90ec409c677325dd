/* The languages that the built templates offer between them. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* A new object of {template, display_name} by language. Each language names the default template if
 * that has it, else the first that does. Python is always there, and first. */
json_t *template_languages(void);

/* The same for one template. */
json_t *template_languages_of(const char *name, error *err);
