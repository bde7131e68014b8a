/* A submitted job's ties to Google Cloud, beyond its cluster. Off GKE it has none. */
#pragma once

#include "target/target.h"

/* Its page in the console, or NULL. */
const char *job_cloud_link(struct target *target, const struct job *job);

/*
 * Lets its service account use the buckets of its attached storage, and makes the workload policy
 * that auto-provisioning will need. The job waits for both, so a failure is only a warning.
 */
void job_cloud_provide(struct target *target, const struct job *job);
