/* Blobs are named by their digests, and wait for their upload in temporary files. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct blob {
    const char *digest;
    uint64_t size;
};

/* A SHA-256 of data that comes in pieces. One thread at a time may add to it. */
struct hasher *hasher_open(struct arena *arena);
void hasher_add(struct hasher *hasher, const void *data, size_t len);
char *hasher_digest(struct arena *arena, struct hasher *hasher);

/* Opens a file that has no name, so that nothing is left of it however the process ends. */
int spool_open(struct err *err);
int spool_write(int spool, const void *data, size_t len, struct err *err);
