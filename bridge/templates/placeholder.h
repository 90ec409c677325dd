/* Fills in "{name}" placeholders, as kernelspecs and a kernel's variable code have them. */
#pragma once

/* A new copy of text with `value` in place of each `placeholder`. */
char *placeholder_fill(const char *text, const char *placeholder, const char *value);
