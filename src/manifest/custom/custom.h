/*
 * A team's own Go templates, with gcluster's file and field names. The built-in builder always
 * runs first: its objects are what the fields are read from, and what a missing file leaves as is.
 */
#pragma once

#include "manifest/manifest.h"

/* The templates that muster offers as a start: file names and texts, ended by a zeroed pair. */
extern const struct pair custom_starters[];

/* Definitions that the others may use; muster has none of its own. */
#define CUSTOM_BASE_FILE "base.tmpl"

/* Replaces the JobSet, and the volumes and claims, where the job has templates for them. */
int custom_apply(struct arena *arena, const struct job *job, struct manifest *manifest,
                 struct err *err);

/* Each of these returns `objects` with the LocalQueue, or the classes, replaced in that way. */
json_t *custom_queues(struct arena *arena, const struct job *job, const json_t *objects,
                      struct err *err);
json_t *custom_priority_classes(struct arena *arena, const struct job *job, json_t *objects,
                                struct err *err);
