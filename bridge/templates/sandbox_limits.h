/* What one sandbox may use. */
#pragma once

#include <jansson.h>
#include <stdint.h>

typedef struct {
    uint32_t cpu_count;
    uint32_t memory_mb;
    uint32_t max_processes; /* threads count too */
    uint32_t disk_mb;
} sandbox_limits;

/* As manifests, records and a supervisor's start call have them. A missing one is zero. */
sandbox_limits sandbox_limits_from_json(const json_t *object);
json_t *sandbox_limits_to_json(const sandbox_limits *limits);
