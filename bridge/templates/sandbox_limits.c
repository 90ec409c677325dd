#include "templates/sandbox_limits.h"

#include "base/json.h"

sandbox_limits sandbox_limits_from_json(const json_t *object)
{
    return (sandbox_limits){
        .cpu_count = (uint32_t)json_get_integer(object, "cpu_count", 0),
        .memory_mb = (uint32_t)json_get_integer(object, "memory_mb", 0),
        .max_processes = (uint32_t)json_get_integer(object, "max_processes", 0),
        .disk_mb = (uint32_t)json_get_integer(object, "disk_mb", 0),
    };
}

json_t *sandbox_limits_to_json(const sandbox_limits *limits)
{
    return json_pack("{si si si si}", "cpu_count", limits->cpu_count, "memory_mb",
                     limits->memory_mb, "max_processes", limits->max_processes, "disk_mb",
                     limits->disk_mb);
}
