/* Unix stream sockets at abstract names, which need no file and vanish with their listener.
 * Anybody in the network namespace may connect to one. Both give -1 and errno on failure. */
#pragma once

/* `flags` are those of socket(): 0 or SOCK_NONBLOCK. */
int abstract_socket_listen(const char *name, int flags);
int abstract_socket_connect(const char *name, int flags);
