/* Random names: UUIDs for messages, contexts and executions, and hex for keys and tokens. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { ID_UUID_SIZE = 37 };

/* Writes a random UUID and returns text. Safe after fork. */
char *id_uuid(char text[ID_UUID_SIZE]);

/* Fills text with size - 1 random lower-case hex digits and a NUL, and returns it. */
char *id_random_hex(char *text, size_t size);

/* Whether text, which may be NULL, is exactly len lower-case hex digits. */
bool id_is_hex(const char *text, size_t len);
