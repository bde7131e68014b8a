/*
 * Reads, hashes and compresses layers on all cores. A tar is cut into pieces of a fixed size and
 * each becomes one gzip member, so the bytes do not depend on how many threads there are.
 */
#pragma once

#include "image/layers.h"

/* Releasing `arena` stops the threads. */
struct packer *packer_open(struct arena *arena);

/* Starts on a layer. At most LAYERS_MAX may be added. */
int packer_add(struct packer *packer, struct image_layer *layer, struct err *err);

/*
 * Sets *layer to one that has been finished, with its digests filled in, or to NULL if there is
 * none just now; the event loop is woken for each. The caller owns *spool, which holds the blob.
 */
int packer_take(struct packer *packer, struct image_layer **layer, int *spool, struct err *err);

/* Whether any layer is yet to be taken. If so, gives the progress in bytes of tar. */
bool packer_busy(struct packer *packer, uint64_t *done, uint64_t *total);
