#include "command/interrupt.h"

#include <signal.h>

static volatile sig_atomic_t noted_signal;

static void note_signal(int number)
{
    noted_signal = number;
}

void interrupt_defer(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, 0};
    const struct sigaction noting = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND};
    for (const int *number = numbers; *number; number++) {
        /* Under nohup, a signal that was ignored stays so. */
        if (signal(*number, SIG_IGN) != SIG_IGN)
            sigaction(*number, &noting, 0);
    }
    signal(SIGPIPE, SIG_IGN);
}

bool interrupt_is_pending(void *unused)
{
    (void)unused;
    return noted_signal != 0;
}

void interrupt_deliver(void)
{
    if (noted_signal)
        raise(noted_signal);
}
