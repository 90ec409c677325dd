/* The calls that a sandbox's init answers on init.sock, in the frames of ipc/frame.h.
 * Init lives inside the sandbox, so its callers must not trust what it sends.
 *
 * For the supervisor
 *
 *   spawn     See ipc/spawn.h. The process runs as `user` and outlives the connection. Missing
 *             descriptors 0 to 2 are /dev/null. With no "env" it gets the environment of a command,
 *             and with no "cwd" the home folder.
 *   signal    {"pid", "signal", "group": bool}  ->  {}. A pid of -1 is every process but init.
 *   environment  {"changes": {NAME: text, or null to remove it}}  ->  {}. For later processes.
 *   trust     {"certificate"}  ->  {}. Adds it to INIT_TRUSTED_BUNDLE and INIT_TRUSTED_AUTHORITY,
 *             and names it in a policy for Chromium.
 *   activity  {"shm"?: true}  ->  {"commands": N, "processes": [{"pid", "parent", "name"}]}
 *             Every live process but init, kernels included, up to INIT_MAX_LISTED_PROCESSES.
 *             With "shm", also "has_shm_files": whether INIT_SHM_FOLDER holds any but our own.
 *   ports     {}  ->  {"ports": [N]}: those on which `dial` would find a listener, in no order.
 *
 * For the server. Each may have "user" and "timeout_ms". A FRAME_DATA of at most
 * INIT_MAX_MESSAGE_LEN follows the opening frame: the call's *message*, which the server passes on
 * unparsed. Bodies follow as further FRAME_DATA, then FRAME_END. So whatever is costly or risky to
 * parse is parsed inside the sandbox, within its limits.
 *
 *   process.Process/METHOD, filesystem.Filesystem/METHOD
 *             The message is E2B's request, as JSON. A unary reply is the payloads of any
 *             FRAME_DATA and of FRAME_END, joined. A streamed reply is a FRAME_JSON per message.
 *             With "resumable", a Start or Connect gets a FRAME_DATA before its start event and
 *             each output event: the position in the output after that event, as an int64_t.
 *             Such a caller sends a FRAME_END before it hangs up for good. After a sleep it sends
 *             a Connect with "resumes_at": POSITION too, which takes on the command's own timeout.
 *             StreamInput has an empty message and a body: its Connect envelopes.
 *   download  The message is the path.  ->  FRAME_JSON {"size"?}, FRAME_DATA..., FRAME_END
 *   upload    {"form_type"? (a multipart Content-Type), "gzip": bool, "metadata": {}, "disk_mb"?,
 *             "watched"? (if nothing else enforces disk_mb),
 *             "executable": bool, "mode"?, "overwrite"?: true}.
 *             The message is the path, or empty, and a body follows.
 *             ->  the JSON list of files, as a unary reply
 *
 * For the server, with no message
 *
 *   dial      {"port"}  ->  FRAME_JSON {}, once connected to that port on the sandbox's loopback,
 *             by IPv4 or else IPv6; ERR_UNAVAILABLE if it is not open. From then on the connection
 *             carries the port's bytes both ways, unframed, and each half-close.
 *   dial_stream  The same, but ERR_DENIED unless that is the port of a desktop's stream.
 *   desktop   See desktop.h. It is taken from inside the sandbox too.
 *
 * From inside the sandbox, on the abstract socket INIT_SUDO_SOCKET
 *
 *   sudo      Like spawn, with "user", and with "env" added to that user's environment. The caller
 *             may then send FRAME_JSON {"signal"}. The process is killed if the caller goes.
 */
#pragma once

#include "base/cleanup.h"

#define INIT_SOCKET_NAME "init.sock"
#define INIT_SUDO_SOCKET "cellbridge-sudo"
#define INIT_SHM_FOLDER "/dev/shm"
#define INIT_OWN_FILE_PREFIX ".cellbridge-"
#define INIT_TRUSTED_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define INIT_TRUSTED_AUTHORITY "/etc/ssl/cellbridge.pem"
/* Connect allows a timeout ten digits. */
#define INIT_MAX_TIMEOUT_MS 9999999999

enum {
    INIT_LISTENER_FD = 3,
    INIT_MAX_MESSAGE_LEN = 16 * MIB,
    INIT_MAX_REPLY_FRAME_LEN = MIB,
    INIT_MAX_LISTED_PROCESSES = 4096,
};
