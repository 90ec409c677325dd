/* The tools of a sandbox that has a desktop. Each answers with a screenshot. */
#include "base/base64.h"
#include "protocol/desktop.h"
#include "server/mcp/tool_call.h"
#include "server/sandboxes/desktop_call.h"

#include <inttypes.h>

enum { SETTLE_MS = 3000, MAX_COORDINATE = 32767 };

#define THEN_LOOKS " Returns a screenshot."
#define COORDINATE(name, help, required)                                                           \
    {                                                                                              \
        name, help, .is_required = (required), .maximum = MAX_COORDINATE                           \
    }
#define PLACE(required)                                                                            \
    COORDINATE("x", "Pixels from the left edge of the screen.", required),                         \
        COORDINATE("y", "Pixels from the top.", required)

static void on_picture(tool_call *call, const frame *f)
{
    buffer_clear(&call->scratch);
    buffer_add_text(&call->scratch, "{\"type\":\"result\",\"png\":\"");
    base64_encode(&call->scratch, f->payload);
    buffer_add_text(&call->scratch, "\"}\n");
}

static void show_picture(tool_call *call, const frame *f)
{
    AUTO_JSON json_t *result = frame_json(f, NULL);
    if (json_is_true(json_object_get(result, "restarted")))
        rendering_preface(call->output, "[Note: " DESKTOP_RESTART_NOTICE ".]");
    rendering_note(call->output, "[The screen is %" PRId64 "x%" PRId64 " pixels.]",
                   json_get_integer(result, "width", 0), json_get_integer(result, "height", 0));
    tool_call_render(call, buffer_span(&call->scratch), tool_call_finish);
}

static void look(tool_call *call)
{
    static const tool_step looking = {SANDBOX_INIT, on_picture, .on_end = show_picture};
    json_t *request = desktop_call_new("screenshot");
    json_object_set_new(request, "settle_ms", json_integer(SETTLE_MS));
    tool_call_step(call, &looking, request);
}

static void on_acted(tool_call *call, const frame *f)
{
    AUTO_JSON json_t *result = frame_json(f, NULL);
    error why;
    if (desktop_refusal(result, &why))
        tool_call_fail(call, &why);
    else
        look(call);
}

/* A tool's arguments are its action's fields. */
static void act(tool_call *call)
{
    static const tool_step acting = {SANDBOX_INIT, .on_end = on_acted};
    json_t *action = json_pack("{ss}", "type", call->tool->desktop_action);
    json_object_update(action, call->arguments);
    json_object_del(action, "sandbox");
    json_t *request = desktop_call_new("actions");
    json_object_set_new(request, "actions", json_pack("[o]", action));
    tool_call_step(call, &acting, request);
}

static void start(tool_call *call)
{
    error err;
    if (!desktop_require(call->sandbox, &err))
        tool_call_fail(call, &err);
    else if (call->tool->desktop_action)
        act(call);
    else
        look(call);
}

const tool desktop_tools[] = {
    {"screenshot",
     "Look at the sandbox's desktop, which has Chromium, a terminal and a file manager. "
     "The browser keeps its logins. To drive the same browser from exec_cell with Playwright: "
     "`import cellbridge_desktop; page = await cellbridge_desktop.page()`.",
     (const tool_parameter[]){{0}}, .only_reads = true, .start = start},
    {"open", "Show a URL, or a file or folder of the sandbox, on the desktop." THEN_LOOKS,
     (const tool_parameter[]){
         {"target", "A URL with its scheme, or a path.", .is_required = true},
         {0},
     },
     .start = start, .desktop_action = "open"},
    {"click", "Click on the desktop." THEN_LOOKS,
     (const tool_parameter[]){
         PLACE(true),
         {"button", .description = "left (the default), middle or right."},
         {"count", "2 for a double click. Default 1.", .minimum = 1, .maximum = 3},
         {"keys", .description = "Keys to hold down meanwhile, such as ctrl or shift."},
         {0},
     },
     .start = start, .desktop_action = "click"},
    {"type_text", "Type text, in any script, where the desktop's focus is." THEN_LOOKS,
     (const tool_parameter[]){
         {"text", "A line break presses Enter.", .is_required = true},
         {0},
     },
     .start = start, .desktop_action = "type"},
    {"press_keys", "Press a key, or several at once, on the desktop." THEN_LOOKS,
     (const tool_parameter[]){
         {"keys", "Such as enter, pagedown, f5 or ctrl+shift+t.", .is_required = true},
         {"count", "How many times. Default 1.", .minimum = 1, .maximum = 100},
         {0},
     },
     .start = start, .desktop_action = "press"},
    {"scroll", "Turn the mouse wheel, at a place or where the pointer is." THEN_LOOKS,
     (const tool_parameter[]){
         {"direction", "up, down, left or right.", .is_required = true},
         {"amount", "Notches of the wheel. Default 3.", .minimum = 1, .maximum = 100},
         PLACE(false),
         {0},
     },
     .start = start, .desktop_action = "scroll"},
    {"move_pointer", "Move the pointer without clicking, to hover over something." THEN_LOOKS,
     (const tool_parameter[]){PLACE(true), {0}}, .start = start, .desktop_action = "move"},
    {"drag", "Drag with the left button from one place to another." THEN_LOOKS,
     (const tool_parameter[]){
         PLACE(true),
         COORDINATE("to_x", "Where to let go, from the left.", true),
         COORDINATE("to_y", "Where to let go, from the top.", true),
         {0},
     },
     .start = start, .desktop_action = "drag"},
    {0},
};
