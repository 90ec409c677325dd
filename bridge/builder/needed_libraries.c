#include "builder/needed_libraries.h"

#include "base/json.h"
#include "base/string_list.h"
#include "builder/host_program.h"

#include <stdio.h>

json_t *needed_libraries(const json_t *binaries, error *err)
{
    AUTO_JSON json_t *command = json_pack("[s]", "ldd");
    json_array_extend(command, (json_t *)binaries);
    AUTO_STRING_LIST char **argv = string_list_from_array(command);
    AUTO_BUFFER buffer output = {0};
    if (!host_program_output((const char *const *)argv, NULL, &output, err))
        return NULL;
    json_t *libraries = json_object();
    AUTO_FREE char *lines = buffer_take_string(&output);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        char name[256], path[4096];
        int fields = sscanf(line, " %255s => %4095s", name, path);
        if (fields == 2 && *path == '/')
            json_object_set_new(libraries, name, json_string(path));
        else if (fields == 1 && span_starts_with(span_of(line), "\t/") && strstr(name, "/ld-"))
            json_object_set_new(libraries, NEEDED_LOADER, json_string(name));
    }
    return libraries;
}
