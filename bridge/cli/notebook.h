/* Running an .ipynb file, and writing a copy of it with the new outputs. */
#pragma once

#include "base/buffer.h"
#include "cli/cell.h"

typedef struct notebook notebook;

/* Takes nbformat 4. */
notebook *notebook_parse(span text, error *err);
void notebook_release(notebook **book);

/* The language in its metadata, or NULL. */
const char *notebook_language(const notebook *book);

/* Runs the code cells in order, up to the first that fails, and puts their outputs in place of
 * the old ones. False means that the run broke off; *succeeded says how the cells went. */
MUST_CHECK bool notebook_run(notebook *book, const cell_runner *runner, bool *succeeded,
                             error *err);

/* Appends the file. Code cells that have not run have no outputs. */
void notebook_write(const notebook *book, buffer *out);
