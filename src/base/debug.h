/* A trace of requests and child processes, which $MUSTER_DEBUG turns on. */
#pragma once

#include "base/util.h"

/* From now on `show` gets each line. */
void debug_start(void (*show)(const char *line));

/* Give it no header, body, query or argument: those may hold what conceal() has not heard of. */
void debug_printf(const char *format, ...) PRINTF_LIKE(1, 2);
