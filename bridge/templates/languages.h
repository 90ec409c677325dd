/* The languages that the built templates offer between them. */
#pragma once

#include "templates/template.h"

/* A new object of {template, display_name} by language. Each language names the default template if
 * that has it, else the first that does. Python is always there, and first. Consumes the
 * catalog, which is as template_catalog gives it. */
json_t *template_languages(json_t *catalog);

/* The same for one template. */
json_t *template_languages_of(const template *t);
