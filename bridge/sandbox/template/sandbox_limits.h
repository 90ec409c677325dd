/* What one sandbox may use. */
#pragma once

#include <stdint.h>

typedef struct {
    uint32_t cpu_count;
    uint32_t memory_mb;
    uint32_t max_processes; /* threads count too */
    uint32_t disk_mb;
} sandbox_limits;
