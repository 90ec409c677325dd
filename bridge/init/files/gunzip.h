/* A gzip stream, inflated as it arrives and in bounded memory. */
#pragma once

#include "base/error.h"
#include "base/span.h"

typedef struct gunzip gunzip;

typedef bool gunzip_sink(void *data, span bytes, error *err);

gunzip *gunzip_new(gunzip_sink *sink, void *data);
void gunzip_free(gunzip *g);

MUST_CHECK bool gunzip_feed(gunzip *g, span bytes, error *err);

/* Fails unless the stream was whole, with the right checksum. */
MUST_CHECK bool gunzip_finish(const gunzip *g, error *err);
