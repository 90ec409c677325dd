/* cellbridge-volume serves the files of one volume, which is its whole root file system.
 *
 * Each byte on its channel comes with the connection for one call, in the frames of ipc/frame.h.
 * It ends once the channel is closed and its calls are done. A FRAME_DATA with the path follows a
 * call's opening frame. An ENTRY is E2B's, and "uid", "gid" and "mode" are optional. */
#pragma once

#define VOLUME_PROGRAM "cellbridge-volume"
/* In its environment. It is 0 where the file system enforces the limit. */
#define VOLUME_LIMIT_VARIABLE "LIMIT_MB"

enum {
    VOLUME_CHANNEL_FD = 3,
    VOLUME_DESCRIPTORS_FD, /* its own /proc/self/fd, and no more of /proc */
    VOLUME_FD_COUNT,
};

/* {} -> ENTRY */
#define VOLUME_STAT "stat"
/* {uid, gid, mode} -> ENTRY */
#define VOLUME_UPDATE "update"
/* {} -> {} */
#define VOLUME_REMOVE "remove"
/* {depth} -> [ENTRY, ...], as the payloads of any FRAME_DATA and of FRAME_END, joined. */
#define VOLUME_LIST "list"
/* {uid, gid, mode, force} -> ENTRY */
#define VOLUME_MAKE_DIR "make_dir"
/* As in protocol/init.h. */
#define VOLUME_DOWNLOAD "download"
/* {uid, gid, mode, force}, and a body -> ENTRY, once it is on disk. */
#define VOLUME_UPLOAD "upload"
