/* The processes that the running cell started, as against those that earlier cells left. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int loadavg_fd;     /* its last field is the newest pid */
    int64_t begun_tick; /* on the clock of a process's start time */
    pid_t last_earlier; /* tells apart those that started within that tick */
} cell_processes;

void cell_processes_init(cell_processes *c);
void cell_processes_release(cell_processes *c);

/* From now on, every process that exists is an earlier one. */
void cell_processes_begin(cell_processes *c);

/* Signals the members of our process group that have started since, unless an earlier one started
 * them. Does nothing if we lead no group: its members are then our launcher's. */
void cell_processes_signal(const cell_processes *c, int signal_number);
