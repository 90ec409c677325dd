/* Turns a recipe's kernels into those of a manifest, checked against the finished root. */
#pragma once

#include "builder/plan.h"

/* A new array: the parent's kernels, then the plan's, each replacing any of the same language. */
json_t *kernels_resolve(const plan *p, int root_fd, error *err);
