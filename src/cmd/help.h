/* Help, written from the commands' own tables. */
#pragma once

#include "cmd/command.h"

/* The help of `call->command`, or else the list of the commands under `call->operands`. */
char *help_text(const struct invocation *call);
