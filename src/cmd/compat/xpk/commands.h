/* xpk's commands. Each is defined in the file of its noun. */
#pragma once

#include "cmd/command.h"

extern const struct command xpk_config_get_command;
extern const struct command xpk_config_set_command;

extern const struct program xpk_program;
