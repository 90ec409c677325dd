/* What `doctor` tries. A probe is a cell run in a sandbox of its own, with the variables
 * HOST_PID_NAMESPACE, HOST_FILE, HOST_PORT, MEMORY_MB, DISK_MB and HAS_CGROUP. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *protection;
    const char *code;
    const char *expected_error; /* NULL if the cell succeeds where the protection holds */
    const char *remedy;
    bool is_optional; /* there is a weaker stand-in, or its absence is the safer state */
} doctor_probe;

extern const doctor_probe doctor_probes[];
extern const size_t doctor_probe_count;
