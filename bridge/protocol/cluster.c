#include "protocol/cluster.h"

#include "ipc/unix_socket.h"

int cluster_channel_open(int control, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    if (unix_socket_send(control, SPAN("+"), SPAN(""), &(fd_list){{theirs}, 1}) > 0)
        return TAKE_FD(ours);
    error_format(err, ERR_INTERNAL, CLUSTER_PROGRAM " cannot be reached: %s", strerror(errno));
    return -1;
}

bool cluster_channel_send(int channel, json_t *request, int fd, error *err)
{
    AUTO_JSON json_t *owned = request;
    return channel >= 0 &&
           frame_send_json(channel, FRAME_JSON, request, &(fd_list){{fd}, fd >= 0}, err);
}

json_t *cluster_channel_receive(int channel, error *err)
{
    return frame_receive_json(channel, CLUSTER_MAX_FRAME_BYTES, NULL, err);
}

json_t *cluster_channel_call(int control, json_t *request, int fd, error *err)
{
    AUTO_FD int channel = cluster_channel_open(control, err);
    return cluster_channel_send(channel, request, fd, err) ? cluster_channel_receive(channel, err)
                                                           : NULL;
}
