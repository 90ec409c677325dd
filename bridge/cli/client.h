/* The command line's side of the HTTP API: finds the bridge and its key, and makes blocking calls
 * on one kept-alive connection. An error reply becomes an error with the bridge's message. */
#pragma once

#include "cli/client_request.h"
#include "cli/private_bridge.h"
#include "command/cli.h"

typedef struct client client;

#define AUTO_CLIENT AUTO(client_release)

/* For commands with .calls_bridge. The address comes from --url, $CELLBRIDGE_URL or the state
 * folder, the key from $CELLBRIDGE_API_KEY or the state folder. With no bridge: ERR_UNAVAILABLE. */
client *client_open(const cli_args *args, error *err);

/* The same, but if no address was given and no bridge runs here, starts a private one. That bridge
 * and all its sandboxes go when the client is released or this process ends, however it ends.
 * It allows the folders in `mounts`, and no others. */
client *client_open_or_start(const cli_args *args, private_bridge_use use, const json_t *mounts,
                             error *err);

/* Another connection to the same bridge, for another thread. Release it before the original. */
client *client_clone(const client *c);

void client_release(client **c);

bool client_is_private(const client *c);

MUST_CHECK bool client_send(client *c, const client_request *request, error *err);

/* An on_data for a request whose `data` is a buffer. */
bool client_collect(void *into_buffer, span bytes, error *err);

/* Calls with a JSON body, or none for NULL. Returns the reply; an empty one is JSON null.
 * `sandbox` is as in client_request, and NULL on the routes that take the API key. */
json_t *client_call(client *c, const json_t *sandbox, const char *method, const char *path,
                    const json_t *body, error *err);

/* The same, appending the reply unparsed. */
MUST_CHECK bool client_call_for_text(client *c, const json_t *sandbox, const char *method,
                                     const char *path, const json_t *body, buffer *reply,
                                     error *err);

/* All the pages of a list, as one array. The path must have a query. */
json_t *client_get_pages(client *c, const char *path, error *err);

/* The same, one page at a time, for a list that may not fit in memory. */
MUST_CHECK bool client_walk_pages(client *c, const char *path,
                                  bool (*on_page)(void *data, json_t *rows, error *err), void *data,
                                  error *err);

/* Text made safe for a path segment or a query value. The caller frees it. */
char *client_escape(const char *text);

/* Calls /sandboxes/ID and then `suffix`, such as "/pause" or "". */
json_t *client_call_sandbox(client *c, const char *method, const char *id, const char *suffix,
                            const json_t *body, error *err);

/* Deletes the sandbox that create or connect returned. */
bool client_kill(client *c, const json_t *sandbox, error *err);

/* Deletes COLLECTION/OPERAND for each of a command's operands, and stops at the first failure. */
MUST_CHECK bool client_delete_operands(const cli_args *args, const char *collection, error *err);

/* Wakes the sandbox if it sleeps, and returns its id and tokens for the `sandbox` arguments.
 * Its timeout stays what it was. */
json_t *client_connect(client *c, const char *id, error *err);
