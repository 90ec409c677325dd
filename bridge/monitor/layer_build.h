/* Turns a view into a stream (protocol/archive.h), and a stream into a layer. */
#pragma once

#include "monitor/archiver.h"
#include "monitor/layer_view.h"

/* Starts to pack how `source`, with the files/ in `writable`, differs from the stack `base`.
 * Returns the pipe to read. */
int layer_build_pack(archiver *a, const layer_view *source, int writable, const layer_stack *base,
                     bool files_only, error *err);

/* Reads the stream to its end, and puts a layer with it on base->stack, which `to` has already. An
 * empty stream adds none. */
MUST_CHECK bool layer_build_unpack(layer_view *base, const folder_name *to, int stream,
                                   int64_t max_bytes, error *err);

/* A pipe that holds enough for both ends to keep busy. */
MUST_CHECK bool layer_build_pipe(int *reading, int *writing, error *err);
