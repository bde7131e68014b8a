/* The pod template of a job's workers. */
#pragma once

#include "manifest/manifest.h"

/* `secret` names the Secret that holds the job's secrets. Returns a new reference. */
json_t *pod_template(struct arena *arena, const struct job *job, const struct manifest_facts *facts,
                     const char *secret);
