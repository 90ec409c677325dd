/* All that a node's server can ask of cellbridge-cluster, which alone has the credentials of the
 * database and the bucket, and can open a network connection. Calls are those of ipc/frame.h, but a
 * channel carries any number of them, one after another. "->" is the result.
 *
 * A HOLDER is the folder in the bucket that has the copies of one thing, such as "volumes/NAME".
 * A COPY names one export archive there, and fixes its content. What cannot be reached for now
 * gives ERR_OUTAGE. */
#pragma once

#include "ipc/frame.h"

/* Each message on its standard input is one byte, with a new channel. */
#define CLUSTER_PROGRAM "cellbridge-cluster"

#define CLUSTER_DATABASE_VARIABLE "CELLBRIDGE_DATABASE_URL"
#define CLUSTER_BUCKET_VARIABLE "CELLBRIDGE_BUCKET_URL"
#define CLUSTER_KEY_VARIABLE "CELLBRIDGE_CLUSTER_KEY"

enum { CLUSTER_MAX_FRAME_BYTES = 64 * 1024 * 1024 };

/* {} -> {id, key, template_store, addresses}. It comes first, and succeeds once the database and
 * the bucket have done all that is asked of them later. `key` is for the server's own secrets, and
 * `addresses` are those of the database, the bucket and Kubernetes. */
#define CLUSTER_CHECK "check"

/* {statement, argument, timeout_ms} -> a FRAME_JSON for each row, then {}. The statements are the
 * functions of cluster/schema.sql. */
#define CLUSTER_QUERY "query"

/* {holder, previous?, base?} with an archive -> {copy, bytes}. It sends only what neither of those
 * two copies has. `previous` is the holder's last, and is the result if nothing has changed. */
#define CLUSTER_STORE "store"
/* {copy} with a descriptor, to which the archive is written -> {bytes} */
#define CLUSTER_FETCH "fetch"
/* {holder, copy?} -> {}: removes what only copies before that one need; with none, everything. */
#define CLUSTER_SWEEP "sweep"

/* {name, version} -> {copy, bytes}: stores a version from this node's template store. */
#define CLUSTER_PUBLISH "publish"
/* {name, version, copy?, is_current?} -> {bytes}: adds it to that store, unless it is there. */
#define CLUSTER_INSTALL "install"

/* {node, address} -> {} with a connection, on which that node has proved that it has the key. */
#define CLUSTER_DIAL "dial"
/* {node} with a listening socket -> a FRAME_JSON with each connection whose other end has. */
#define CLUSTER_ACCEPT "accept"

/* A new channel, which blocks, to the process that reads from the other end of `control`. */
int cluster_channel_open(int control, error *err);

/* Begins a call. It consumes the request, and borrows fd, which may be -1. */
MUST_CHECK bool cluster_channel_send(int channel, json_t *request, int fd, error *err);
json_t *cluster_channel_receive(int channel, error *err);
/* Both, on a channel of its own. */
json_t *cluster_channel_call(int control, json_t *request, int fd, error *err);
