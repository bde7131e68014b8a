/* Kueue's Workloads: what they need and hold, and their order in a queue. */
#pragma once

#include "diagnose/snapshot.h"

struct workloads {
    VEC_OF(const json_t *);
};

/* The JobSet's Workload, or NULL. */
const json_t *workload_of(const struct snapshot *snapshot, const json_t *jobset);

/* The name of its job, behind its namespace if that is not ours. */
const char *workload_job_name(struct arena *arena, const struct snapshot *snapshot,
                              const json_t *workload);

/* What all the pods of one pod set need, and what all the pod sets do: numbers by resource. */
json_t *workload_set_needs(struct arena *arena, const json_t *workload, const json_t *pod_set);
json_t *workload_needs(struct arena *arena, const json_t *workload);

/* "16 google.com/tpu, 8Gi memory". */
const char *workload_format_needs(struct arena *arena, const json_t *needs);

/* How much of a flavor's resource it holds. */
double workload_holds(const json_t *workload, const char *flavor, const char *resource);

/* Those that wait for a ClusterQueue: by priority, and then by age. */
struct workloads workloads_waiting(struct arena *arena, const struct snapshot *snapshot,
                                   const char *cluster_queue);
