/* The record that a JobSet's template is given. */
#pragma once

#include "manifest/custom/render.h"

/* Reads gcluster's fields off the built-in JobSet, which is itself the field .JobSet. */
struct template_record workload_record(struct arena *arena, const struct job *job,
                                       const json_t *jobset);
