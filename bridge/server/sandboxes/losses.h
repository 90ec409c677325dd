/* Operation steps that work out what hibernating or copying a sandbox loses, for the "not_kept" of
 * the operation's result. The supervisor knows which variables; which processes and files in memory
 * is worked out here, from what it and init say. */
#pragma once

#include "server/sandboxes/operation.h"

/* The steps of a survey, in order. They need a thawed sandbox, and do nothing for any other. */
#define LOSSES_SURVEY losses_save_variables, losses_list_kernels, losses_list_processes
void losses_save_variables(operation *op);
void losses_list_kernels(operation *op);
void losses_list_processes(operation *op);

/* After the survey, one of these has a desktop's browser write its profile. The second ends it. */
void losses_save_browser(operation *op);
void losses_close_browser(operation *op);

/* What the survey found besides variables, as a new array of clauses such as "2 background
 * processes were ended". The fates are their last words. */
json_t *losses_besides_variables(const operation *op, const char *process_fate,
                                 const char *file_fate);

/* Adds those to the supervisor's report. With no supervisor, it gives the last one's report. */
void losses_report_hibernation(operation *op);
void losses_report_copy(operation *op);
