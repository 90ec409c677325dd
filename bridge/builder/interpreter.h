/* Gives a template its own copy of a host's Python, and a virtual environment on it in which our
 * kernel runs. */
#pragma once

#include "builder/stage.h"

MUST_CHECK bool interpreter_describe(const plan *p, fingerprint *inputs, error *err);
MUST_CHECK bool interpreter_install(const draft *d, error *err);
