/* The calls that a sandbox's desktop program answers. Each is made to init, as {"op": "desktop",
 * "call": NAME, ...}, by the server or from inside. Init starts the program if need be, and passes
 * the connection on. Like init, the program is not to be trusted.
 *
 *   status      ->  {"running", "personHasControls", "width"?, "height"?, "pointer"?, "windows"}
 *   save, close ->  {}. Before the sandbox's files are copied, and before its processes are ended.
 *
 * The rest start the desktop if it is not running.
 *
 *   start       ->  {}
 *   screenshot  {"settle_ms"?}  ->  FRAME_DATA with a PNG, then {"width", "height", "restarted"}
 *   actions     {"actions": [...]}, as in docs/reference/desktop.md  ->  {"done": N, "refusal"?}
 *   view        ->  FRAME_JSON {}. From then on the connection carries RFB, with no password.
 *   controls    ->  FRAME_JSON {}. Actions are then refused until the connection closes.
 *
 * The program leaves the rest to the command in SANDBOX_VARIABLE_DESKTOP, which takes one word:
 *
 *   start   Starts the screen and the session unless they run, and ends once they can be used. If
 *           the sandbox has had a desktop before, it makes DESKTOP_RESTART_MARK.
 *   view    Serves RFB on its standard input and output.
 *   save    Has the browser write what it can of its profile.
 *   close   Closes the browser, for `start` to open again.
 */
#pragma once

#include "base/cleanup.h"
#include "base/paths.h"
#include "protocol/init.h"

#define DESKTOP_PROGRAM PATHS_RUNTIME_MOUNT "/bin/desktop"
#define DESKTOP_SOCKET "cellbridge-desktop"
/* The process by which a running desktop is known. */
#define DESKTOP_X_SERVER "Xvfb"

/* It is removed by whoever tells a caller of it. */
#define DESKTOP_RESTART_MARK INIT_SHM_FOLDER "/" INIT_OWN_FILE_PREFIX "desktop-restarted"
/* A port's number follows. The stream that E2B's SDKs start locks this for as long as it runs. */
#define DESKTOP_STREAM_LOCK INIT_SHM_FOLDER "/" INIT_OWN_FILE_PREFIX "stream-"

#define DESKTOP_REFUSAL_PERSON "person_has_controls"
#define DESKTOP_REFUSAL_RESTARTED "desktop_restarted"

enum {
    DESKTOP_LISTENER_FD = 3,
    /* Chromium's remote debugging, which asks for no password. */
    DESKTOP_BROWSER_PORT = 9222,
    DESKTOP_MAX_CALL_LEN = MIB,
    DESKTOP_MAX_SCREENSHOT_LEN = 64 * MIB,
    DESKTOP_MAX_SETTLE_MS = 30 * 1000,
    /* A caller that waits longer hangs up, which stops the actions. */
    DESKTOP_TIMEOUT_MS = 5 * 60 * 1000,
};
