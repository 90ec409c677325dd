/* HTTP exchanges with a bridge, one at a time, on libcurl. Commands use client.h instead. */
#pragma once

#include "cli/bridge_address.h"
#include "cli/client_request.h"

typedef struct connection connection;

/* The address must outlive the connection. */
connection *connection_new(const bridge_address *address);
void connection_free(connection *c);

/* As client_send. */
MUST_CHECK bool connection_send(connection *c, const client_request *request, error *err);

/* A header of the reply now arriving or last received, or NULL. Valid until the next call. */
const char *connection_reply_header(const connection *c, const char *name);
