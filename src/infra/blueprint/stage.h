/* The files that a blueprint names. ghpc_stage() has them copied into the deployment's folder. */
#pragma once

#include "infra/blueprint/blueprint.h"

/* ghpc_stage(), for a blueprint's scope. The result is relative to the folder of a group. */
const char *stage_file(struct expr_scope *scope, const char *path, struct err *err);

/* Where to read a file that a module of `group` names, also before the folder is written. */
const char *stage_resolve(const struct blueprint *blueprint, const struct group *group,
                          const char *path);

/* Copies every staged file and directory into the folder, in place of those that were there. */
int stage_copy_all(const struct blueprint *blueprint, struct err *err);
