#include "init/commands/streams.h"

#include <fcntl.h>

enum { READ_END, WRITE_END };

static bool add_pipe(command_streams *s, const account *owner, int their_end, int *ours, error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    s->theirs.fds[s->theirs.count++] = ends[their_end];
    *ours = ends[!their_end];
    fcntl(*ours, F_SETFL, O_NONBLOCK);
    return account_own(owner, *ours, err);
}

bool command_streams_open_pipes(command_streams *s, const account *owner, bool with_input,
                                error *err)
{
    if (!with_input)
        s->theirs.fds[s->theirs.count++] = -1;
    else if (!add_pipe(s, owner, READ_END, &s->input, err))
        return false;
    return add_pipe(s, owner, WRITE_END, &s->outputs[0], err) &&
           add_pipe(s, owner, WRITE_END, &s->outputs[1], err);
}

bool command_streams_open_terminal(command_streams *s, const account *owner,
                                   const struct winsize *size, error *err)
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    s->input = posix_openpt(flags | O_NONBLOCK);
    if (s->input < 0 || unlockpt(s->input) < 0 || ioctl(s->input, TIOCSWINSZ, size) < 0 ||
        (s->outputs[0] = fcntl(s->input, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, errno, "make a terminal");
    while (s->theirs.count < 3) {
        int terminal = ioctl(s->input, TIOCGPTPEER, flags);
        if (terminal < 0)
            return error_errno(err, errno, "open the terminal");
        s->theirs.fds[s->theirs.count++] = terminal;
    }
    return account_own(owner, s->theirs.fds[0], err);
}

void command_streams_close(command_streams *s)
{
    fd_list_close(&s->theirs);
    fd_close(&s->input);
    fd_close(&s->outputs[0]);
    fd_close(&s->outputs[1]);
}
