/* One thing done to many sandboxes, a few at a time. */
#pragma once

#include "server/sandboxes/call.h"

typedef struct batch batch;

#define BATCH_ALL_AT_ONCE SIZE_MAX

batch *batch_new(size_t at_once);
void batch_add(batch *b, sandbox *s);

/* Applies action to each, then calls done, possibly before this returns, and frees the batch. */
void batch_run(batch *b, void (*action)(sandbox *s, sandbox_done done, void *data),
               void (*done)(void *data, const batch *finished), void *data);

size_t batch_count(const batch *b);
sandbox *batch_sandbox(const batch *b, size_t index);

/* The first error, or NULL. */
const error *batch_failure(const batch *b);
