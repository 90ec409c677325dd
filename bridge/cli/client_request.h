/* One HTTP request to a bridge, and where its reply goes. */
#pragma once

#include "base/json.h"
#include "base/span.h"

typedef struct {
    const char *method;
    const char *path;           /* with its query; see client_escape */
    const json_t *sandbox;      /* the bridge's reply to create or connect, for a sandbox route */
    const char *const *headers; /* further "Name: value" lines, ended by NULL */

    /* The body is at most one of these. */
    const json_t *json;
    span bytes;
    /* Returns how many bytes it put in `out`, 0 at the end, or -1. The reply may come first. */
    ssize_t (*read_body)(void *data, char *out, size_t capacity, error *err);

    /* Takes the body of a successful reply as it arrives. False ends the call with that error. */
    bool (*on_data)(void *data, span bytes, error *err);
    bool takes_refusals; /* on_data gets the body whatever the status, which is then no error */
    /* Asked several times a second. True drops the connection, and the call fails. */
    bool (*is_cancelled)(void *data);
    void *data;
} client_request;
