#include "ipc/fd_list.h"

#include "base/cleanup.h"

void fd_list_close(fd_list *list)
{
    while (list->count > 0)
        fd_close(&list->fds[--list->count]);
}
