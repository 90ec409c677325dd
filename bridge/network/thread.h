/* Work that may block gets a thread of its own, so that the packets never wait for it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

static inline bool thread_start(void *(*run)(void *), void *argument)
{
    enum { STACK_SIZE = 512 * 1024 };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
