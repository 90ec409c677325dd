#include "init/listeners.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>

/* An address is one or four words in hex, each in the machine's byte order. Only what is bound to
 * no address or to the loopback's can be dialled. */
static bool can_be_dialled(const char *address)
{
    size_t zeros = strspn(address, "0");
    if (!address[zeros])
        return true;
    size_t last_word_at = strlen(address) - 8;
    uint32_t last_word = ntohl((uint32_t)strtoul(address + last_word_at, NULL, 16));
    return last_word == INADDR_LOOPBACK || (last_word == 1 && zeros >= last_word_at);
}

/* A row reads "N: ADDRESS:PORT PEER STATE ...". */
static void add_listeners(const char *path, json_t *ports)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return;
    char row[256], address[33], port[5], state[3];
    while (fgets(row, sizeof row, table)) {
        if (sscanf(row, " %*s %32[0-9A-F]:%4s %*s %2s", address, port, state) == 3 &&
            strtol(state, NULL, 16) == TCP_LISTEN && strlen(address) >= 8 &&
            can_be_dialled(address))
            json_array_append_new(ports, json_integer(strtol(port, NULL, 16)));
    }
    fclose(table);
}

bool listeners_list(init_call *call, error *err)
{
    (void)err;
    json_t *ports = json_array();
    add_listeners("/proc/net/tcp", ports);
    add_listeners("/proc/net/tcp6", ports);
    call->result = json_pack("{s:o}", "ports", ports);
    return true;
}
