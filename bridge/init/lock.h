/* A mutex held until the end of the scope. */
#pragma once

#include "base/cleanup.h"

#include <pthread.h>

static inline pthread_mutex_t *lock_acquire(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define HOLD(mutex)                                                                                \
    __attribute__((unused)) AUTO(lock_release) pthread_mutex_t *held = lock_acquire(mutex)
