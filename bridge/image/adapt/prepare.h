/* Gives a furnished image the account, folders and settings of a sandbox. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

MUST_CHECK bool prepare_root(error *err);
