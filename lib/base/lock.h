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

typedef pthread_mutex_t *held_lock;

#define HOLD(mutex) held_lock held AUTO(lock_release) __attribute__((unused)) = lock_acquire(mutex)
