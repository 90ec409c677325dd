/* Whatever the guest sends, the host's relay ends, opens nothing for it, and gives a stream no more
 * bytes than were sent. */
#include "gvisor/relay.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char received[32 * 1024];
    if (size > sizeof received)
        return 0;
    signal(SIGPIPE, SIG_IGN);
    int input[2], control[2], stream[2];
    assert(pipe(input) == 0 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control) == 0 &&
           socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0);
    assert(write(input[1], data, size) == (ssize_t)size);
    assert(relay_ask(control[0], RELAY_GUEST, stream[1]));
    close(input[1]);
    close(stream[1]);
    int null = open("/dev/null", O_WRONLY);
    relay_run(&(relay_ends){.in = input[0], null, control[1], {-1, -1}});
    assert(recv(stream[0], received, sizeof received, MSG_WAITALL) <= (ssize_t)size);
    assert(recv(control[0], received, 1, MSG_DONTWAIT) < 0);
    const int fds[] = {input[0], control[0], control[1], stream[0], null};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        close(fds[i]);
    return 0;
}
