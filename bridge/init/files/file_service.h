/* The methods of E2B's filesystem.Filesystem, less those that watch. They act with init's rights:
 * the call's user decides only the home folder, and who owns what is made. */
#pragma once

#include "init/call.h"

init_handler file_service_stat, file_service_make_dir, file_service_move, file_service_list_dir,
    file_service_remove, file_service_make_link, file_service_set_mode;
