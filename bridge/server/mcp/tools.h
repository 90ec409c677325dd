/* The tools as table rows. Their schemas, and the checks of their arguments, come from the rows. */
#pragma once

#include "protocol/mcp_message.h"
#include "server/mcp/workspace.h"

typedef struct tool_call tool_call;

typedef struct {
    const char *name;
    const char *description;
    bool is_required;
    /* A maximum makes it an integer; else it is a string. */
    int64_t minimum;
    int64_t maximum;
} tool_parameter;

enum { TOOL_DEFAULT_TIMEOUT_S = 300 };

/* For a tool that runs the caller's code. */
#define TOOL_TIMEOUT_PARAMETER                                                                     \
    {                                                                                              \
        "timeout_seconds", "Stop it after this long. Default 300.", .minimum = 1, .maximum = 86400 \
    }

#define TOOL_PATH_HELP "Absolute, or relative to /home/user."

typedef struct {
    const char *name;
    const char *description;
    const tool_parameter *parameters; /* ended by {0}; every tool also takes "sandbox" */
    bool only_reads;
    bool serves_resources; /* it makes no sandbox, and its failure is an error of the protocol */
    /* Called once the arguments are checked and the sandbox is awake. See tool_call.h. */
    void (*start)(tool_call *call);
    const char *desktop_action; /* the type of the action that it asks for, or NULL */
} tool;

extern const tool exec_cell_tool, restart_tool, run_command_tool;
extern const tool read_file_tool, write_file_tool, list_files_tool, share_file_tool;
extern const tool resource_reader, resource_lister;
extern const tool desktop_tools[]; /* ended by {0} */

/* NULL if there is none of that name. */
const tool *tools_find(const char *name);

/* The "tools" of a tools/list result. A connection that is pinned to one sandbox is offered no
 * choice of another. */
json_t *tools_describe(workspace_kind kind, bool has_desktop);

/* arguments may be NULL, and is tidied. A null or empty optional one counts as absent. */
MUST_CHECK bool tool_check_arguments(const tool *t, json_t *arguments, error *err);
