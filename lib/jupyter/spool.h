/* Shared memory in which a bridged kernel keeps its output until the supervisor has it, so that a
 * crash loses none. This is the supervisor's side; spool_writer.h is the kernel's.
 *
 * The kernel numbers every iopub message but `status` and `iopub_welcome`, from 1. It stops
 * publishing while the spool is full of unacknowledged ones, which bounds the memory of both
 * processes. It takes no shell request until its iopub has a subscriber, so none is missed. */
#pragma once

#include "jupyter/message.h"

/* The descriptors of a kernel started with --bridged, after 1 and 2 (write ends of two pipes). */
enum {
    BRIDGED_STDOUT_READ_FD = 3,
    BRIDGED_STDERR_READ_FD = 4,
    BRIDGED_SPOOL_FD = 5,
    BRIDGED_FIRST_CHANNEL_FD = 6, /* plus channel_kind: from connection_listen */
    BRIDGED_FD_COUNT = 11,
};

typedef struct spool spool;

/* One per kernel process. Its size is sealed, and nothing read from it is trusted. */
spool *spool_new(error *err);
void spool_free(spool *s);
int spool_fd(const spool *s);

/* Call for every iopub message as it is taken. Makes no system call unless the kernel waits. */
void spool_acknowledge(spool *s, const message *msg);

/* The callback owns `msg`. */
typedef void spool_message_fn(void *data, message *msg);

/* Once the kernel is dead: take nothing more from iopub, call this for every message that was not
 * acknowledged, in order, and then read what is left in the two pipes. */
void spool_recover(spool *s, spool_message_fn *on_message, void *data);
