#include "server/mcp/tools.h"

static const tool *const tools[] = {
    &exec_cell_tool,  &run_command_tool, &read_file_tool, &write_file_tool,
    &list_files_tool, &share_file_tool,  &restart_tool,
};

static const tool_parameter sandbox_parameter = {
    "sandbox",
    .description = "Usually left out. Each name here is a separate sandbox, made on first use. To "
                   "keep this conversation's work apart from others, choose an unusual name and "
                   "pass it on every call. The id of an existing sandbox works too.",
};

static const tool_parameter handle_parameter = {
    "sandbox",
    .description =
        "Leave this out of your first call, which starts a new sandbox and returns its "
        "handle. Pass that handle on every later call, to keep your variables and files.",
};

const tool *tools_find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(tools); i++) {
        if (strcmp(tools[i]->name, name) == 0)
            return tools[i];
    }
    for (const tool *t = desktop_tools; name && t->name; t++) {
        if (strcmp(t->name, name) == 0)
            return t;
    }
    return NULL;
}

static json_t *describe_parameter(const tool_parameter *parameter)
{
    if (!parameter->maximum)
        return json_pack("{s:s, s:s}", "type", "string", "description", parameter->description);
    return json_pack("{s:s, s:s, s:I, s:I}", "type", "integer", "description",
                     parameter->description, "minimum", (json_int_t)parameter->minimum, "maximum",
                     (json_int_t)parameter->maximum);
}

static json_t *describe_tool(const tool *t, workspace_kind kind)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const tool_parameter *parameter = t->parameters; parameter->name; parameter++) {
        json_object_set_new(properties, parameter->name, describe_parameter(parameter));
        if (parameter->is_required)
            json_array_append_new(required, json_string(parameter->name));
    }
    if (kind != WORKSPACE_PINNED)
        json_object_set_new(properties, sandbox_parameter.name,
                            describe_parameter(kind == WORKSPACE_BY_HANDLE ? &handle_parameter
                                                                           : &sandbox_parameter));
    json_t *schema = json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties,
                               "required", required, "additionalProperties", false);
    return json_pack("{s:s, s:s, s:o, s:{s:b}}", "name", t->name, "description", t->description,
                     "inputSchema", schema, "annotations", "readOnlyHint", t->only_reads);
}

json_t *tools_describe(workspace_kind kind, bool has_desktop)
{
    json_t *all = json_array();
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        json_array_append_new(all, describe_tool(tools[i], kind));
    for (const tool *t = desktop_tools; has_desktop && t->name; t++)
        json_array_append_new(all, describe_tool(t, kind));
    return all;
}

/* Models write "" for an argument that they leave out. */
static void tidy_argument(const tool_parameter *parameter, json_t *arguments)
{
    const json_t *value = json_object_get(arguments, parameter->name);
    if (!parameter->is_required && json_is_string(value) && json_string_length(value) == 0)
        json_object_del(arguments, parameter->name);
}

static bool check_argument(const tool_parameter *parameter, json_t *arguments, error *err)
{
    tidy_argument(parameter, arguments);
    const json_t *value = json_object_get(arguments, parameter->name);
    if (!value || json_is_null(value))
        return !parameter->is_required ||
               error_set(err, ERR_INVALID, "the argument '%s' is required", parameter->name);
    int64_t number;
    if (parameter->maximum)
        return json_field_integer(arguments, parameter->name, parameter->minimum,
                                  parameter->maximum, &number, err);
    return json_is_string(value) ||
           error_set(err, ERR_INVALID, "the argument '%s' must be a string", parameter->name);
}

static bool takes_argument(const tool *t, const char *name)
{
    const tool_parameter *parameter = t->parameters;
    while (parameter->name && strcmp(parameter->name, name) != 0)
        parameter++;
    return parameter->name || strcmp(name, sandbox_parameter.name) == 0;
}

bool tool_check_arguments(const tool *t, json_t *arguments, error *err)
{
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return error_set(err, ERR_INVALID, "the arguments must be an object");
    const char *name;
    json_t *value;
    json_object_foreach (arguments, name, value) {
        if (!takes_argument(t, name))
            return error_set(err, ERR_INVALID, "%s has no argument '%s'", t->name, name);
    }
    for (const tool_parameter *parameter = t->parameters; parameter->name; parameter++) {
        if (!check_argument(parameter, arguments, err))
            return false;
    }
    return check_argument(&sandbox_parameter, arguments, err);
}
