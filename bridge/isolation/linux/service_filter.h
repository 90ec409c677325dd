/* The system calls that are left to our own processes that read hostile bytes. None can start a
 * program or a process, signal or trace one, make a link, or reach the host's network anew. */
#pragma once

#include "isolation/linux/syscall_filter.h"

typedef enum { SERVICE_SERVER, SERVICE_SUPERVISOR, SERVICE_ZEROMQ } service_kind;

/* For syscall_filter_install. */
MUST_CHECK bool service_filter_compile(service_kind kind, buffer *program, error *err);

/* In a build with the sanitizers, opens their report while its folder can still be reached. */
void service_filter_keep_reports(void);
