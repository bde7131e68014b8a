/*
 * Keeps credentials out of what muster says. A server may quote a token back, so every error,
 * notice and line of debugging passes through here as it is made. Safe in threads.
 */
#pragma once

#include "base/buf.h"

/* Hides `secret` from now on, unless it is NULL, or so short that ordinary words would match. */
void conceal_add(const char *secret);

/* Puts "[hidden]" in place of those, and of the login in any URL. */
void conceal(struct buf *text);
