/* All that the server can ask of cellbridge-monitor, the one program that keeps the bridge's
 * privilege. Calls are those of ipc/frame.h; "->" is the result. Every field is checked afresh.
 *
 * A FOLDER is "sandboxes/ID", "snapshots/ID" or "volumes/ID", beneath the state folder. */
#pragma once

/* cellbridge-monitor STATE_DIR TEMPLATE_STORE [--no-zygote] [ALLOWED_MOUNT...]. Each message on its
 * standard input is one byte, with the connection for one call. Its standard output is the log. */
#define MONITOR_PROGRAM "cellbridge-monitor"
#define MONITOR_NO_ZYGOTE "--no-zygote"

/* In the state folder. The monitor and its keepers hold a shared lock on their log. */
#define MONITOR_LOG "keepers.log"
#define SANDBOXES_FOLDER "sandboxes"
#define SNAPSHOTS_FOLDER "snapshots"
#define VOLUMES_FOLDER "volumes"
#define SHIMS_FOLDER "shims"
/* In the folder of a sandbox that has kept the id which it had on another bridge. */
#define RESTORED_MARK "restored"

/* In a sandbox's folder, unless its disk is only watched. */
#define SANDBOX_FILES_IMAGE "files.ext4"

/* In the folder of a sandbox under gVisor, out of its sight: its two sockets, and its memory while
 * that is saved. The memory is a few plain files, which copies share and which never change. */
#define GVISOR_FOLDER "gvisor"
#define MEMORY_FOLDER "memory"
#define SAVED_MEMORY_FOLDER GVISOR_FOLDER "/" MEMORY_FOLDER

enum { SANDBOX_ID_LEN = 40, MONITOR_MAX_REQUEST_BYTES = 16 * 1024 * 1024 };

/* {} -> {TEMPLATE_DIR: manifest, ...}: the current version of each template. */
#define MONITOR_TEMPLATES "templates"
/* {name} -> {template_dir}: the current version of the template with that name or alias. */
#define MONITOR_FIND_TEMPLATE "find_template"
/* {template_dir} -> its manifest. */
#define MONITOR_MANIFEST "manifest"
/* {template_dir} -> {} with a socket to a new keeper, which lasts until that socket is closed and
 * its sandboxes have ended. */
#define MONITOR_KEEPER "keeper"
/* {folder, uid_slot, to: [{folder}], template_dir, files_only?} -> {}: makes each of `to` with the
 * contexts of `folder` and its files as shared layers, and keeps the template version for them. */
#define MONITOR_COPY "copy"
/* {folder, uid_slot, template_dir} -> FRAME_JSON with a pipe, from which to read how the files
 * differ from the template (protocol/archive.h); then {}. */
#define MONITOR_PACK "pack"
/* {folder, template_dir, max_bytes} -> FRAME_JSON with a pipe, to which to write such a stream;
 * then {}, once the folder has been made with it as its layer. */
#define MONITOR_UNPACK "unpack"
/* {folder, uid_slot} -> no answer; the connection goes to
 * READER_PROGRAM (protocol/supervisor.h). */
#define MONITOR_HISTORY "history"
/* {} -> {NAME: {bytes, users: ["sandboxes-ID" or "snapshots-ID"]}, ...} */
#define MONITOR_LAYERS "layers"
/* {folder} -> {}: removes the contexts and their checkpoints. */
#define MONITOR_FORGET_VARIABLES "forget_variables"
/* {folder} -> {bytes} */
#define MONITOR_DISK_USAGE "disk_usage"
/* {folder} -> {} */
#define MONITOR_REMOVE "remove"
/* {folder} -> {}: removes the cgroups that a killed shim left. */
#define MONITOR_SWEEP "sweep"
/* {folder, size_mb} -> no answer; the connection becomes the channel of protocol/volume.h. */
#define MONITOR_VOLUME "volume"
/* {folder, size_mb} -> as "pack" and "unpack", for all the files of a volume. */
#define MONITOR_PACK_VOLUME "pack_volume"
#define MONITOR_UNPACK_VOLUME "unpack_volume"

/* A keeper has one request, which starts a sandbox: one byte, with these descriptors.
 * The file holds {folder, uid_slot, limits, env, network, mounts, isolation, platform?}. The
 * connection goes to the supervisor, whose first call arrives on it; if the sandbox cannot be made,
 * that call gets the error. */
enum { KEEPER_FD_CONNECTION, KEEPER_FD_REQUEST_FILE, KEEPER_FD_COUNT };

/* A running sandbox's shim answers these on the socket SHIMS_FOLDER/ID. */

/* {frozen} -> {}, once the processes have stopped. */
#define SHIM_FREEZE "freeze"
/* {} -> {}: see isolation_save. */
#define SHIM_SAVE "save"
/* {} -> {cpu_ns, memory_bytes, cache_bytes} */
#define SHIM_MEASURE "measure"
/* {network} -> {}, once that policy is in force. */
#define SHIM_NETWORK "network"
/* {} -> FRAME_DATA with a network_report, which the shim has not read; then {}. */
#define SHIM_NETWORK_REPORT "network_report"
/* {} -> no answer; the connection closes when every process is gone. */
#define SHIM_STOP "stop"
