/* The methods of E2B's process.Process. */
#pragma once

#include "init/call.h"

init_handler process_service_start, process_service_connect, process_service_list,
    process_service_send_input, process_service_stream_input, process_service_close_stdin,
    process_service_update, process_service_send_signal;
