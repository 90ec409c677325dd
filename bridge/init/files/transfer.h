/* Whole files into and out of the sandbox, in flat memory. See protocol/init.h. */
#pragma once

#include "init/call.h"

init_handler transfer_upload, transfer_download;
