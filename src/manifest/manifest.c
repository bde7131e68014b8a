#include "manifest/manifest.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "manifest/keys.h"
#include "manifest/object.h"
#include "manifest/pod.h"
#include "manifest/stored.h"
#include "model/variables.h"

#include <stdio.h>
#include <string.h>

/* Kubernetes adds "-" and five random characters to a pod's host name to make its name. */
#define POD_SUFFIX_LEN 6

int manifest_check(const struct job *job, struct err *err)
{
    int rest = snprintf(NULL, 0, "-" MAIN_ROLE "-%d-%d", job->num_slices - 1, job->num_nodes - 1);
    size_t most = (size_t)(LABEL_LEN_MAX - POD_SUFFIX_LEN - rest);

    if (strlen(job->name) > most) {
        err_usage(err,
                  "'%s' has %zu characters, and the limit is %zu for a job of this size, so that "
                  "its pods' names fit in %d",
                  job->name, strlen(job->name), most, LABEL_LEN_MAX);
        return job_blame(job, "name", err);
    }
    return 0;
}

static void add_labels(json_t *object, const struct job *job)
{
    json_put_text(object, job->owner, "metadata", "labels", OWNER_LABEL);
    vec_each (label, &job->labels)
        json_put_text(object, label->value, "metadata", "labels", label->name);
}

static json_t *new_object(struct arena *arena, const char *api, const char *kind, const char *name,
                          const char *namespace)
{
    return json_own(arena, json_make("{s:s, s:s, s:{s:s, s:s*}}", "apiVersion", api, "kind", kind,
                                     "metadata", "name", name, "namespace", namespace));
}

/* Its name is new each time, so that a job never gets the secrets of the one that it replaces. */
static json_t *build_secret(struct arena *arena, const struct job *job,
                            const struct manifest_facts *facts)
{
    const char *name =
        arena_printf(arena, "%s-secrets-%s", job->name, text_or(facts->submit_id, "xxxxxxxx"));
    json_t *secret = new_object(arena, "v1", "Secret", name, facts->namespace);

    add_labels(secret, job);
    json_put(secret, json_true(), "immutable");
    vec_each (pair, &job->secrets) {
        if (facts->submit_id)
            json_put_text(secret, base64_encode(arena, pair->value, strlen(pair->value)), "data",
                          pair->name);
        else
            json_put_text(secret, "(hidden)", "stringData", pair->name);
    }
    return secret;
}

/* A Job that fails by one of these rules has the reason PodFailurePolicy, and restarts for free. */
static json_t *pod_failure_rules(const struct restart_policy *policy)
{
    json_t *rules = json_make("[{s:s, s:[{s:s, s:s}]}]", "action", "FailJob", "onPodConditions",
                              "type", "DisruptionTarget", "status", "True");
    json_t *codes = json_array();

    for (int code = 1; code < 256; code++) {
        if (policy->is_free[code])
            json_array_append_new(codes, json_integer(code));
    }
    if (json_array_size(codes))
        json_array_append_new(rules, json_make("{s:s, s:{s:s, s:s, s:O}}", "action", "FailJob",
                                               "onExitCodes", "containerName", WORKER_CONTAINER,
                                               "operator", "In", "values", codes));
    json_decref(codes);
    return rules;
}

static json_t *failure_policy(const struct restart_policy *policy)
{
    return json_make("{s:i, s:s, s:[{s:s, s:s, s:[s]}]}", "maxRestarts",
                     MIN(policy->restarts, policy->max_attempts - 1), "restartStrategy",
                     "BlockingRecreate", "rules", "name", "restartForFree", "action",
                     "RestartJobSetAndIgnoreMaxRestarts", "onJobFailureReasons",
                     "PodFailurePolicy");
}

static json_t *replicated_job(const struct job *job, json_t *pod)
{
    json_t *spec = json_make("{s:i, s:i, s:s, s:i}", "parallelism", job->num_nodes, "completions",
                             job->num_nodes, "completionMode", "Indexed", "backoffLimit", 0);

    add_labels(pod, job);
    json_put(spec, pod_failure_rules(&job->restart), "podFailurePolicy", "rules");
    json_put(spec, pod, "template");
    return json_make("{s:s, s:i, s:{s:o}}", "name", MAIN_ROLE, "replicas", job->num_slices,
                     "template", "spec", spec);
}

struct manifest manifest_build(struct arena *arena, const struct job *job,
                               const struct manifest_facts *facts)
{
    json_t *secret = job->secrets.len ? build_secret(arena, job, facts) : NULL;
    json_t *jobset =
        new_object(arena, "jobset.x-k8s.io/v1alpha2", "JobSet", job->name, facts->namespace);

    add_labels(jobset, job);
    json_put_text(jobset, facts->queue, "metadata", "labels", KUEUE_KEY("queue-name"));
    json_put_text(jobset, facts->queue_priority, "metadata", "labels", KUEUE_KEY("priority-class"));
    json_put_text(jobset, stored_encode(arena, job), "metadata", "annotations",
                  SETTINGS_ANNOTATION);
    json_put_text(jobset, facts->submit_id, "metadata", "annotations", SUBMIT_ANNOTATION);
    json_put(jobset, json_integer(duration_seconds(job->ttl)), "spec", "ttlSecondsAfterFinished");
    json_put(jobset, json_true(), "spec", "network", "enableDNSHostnames");
    json_put(jobset, json_true(), "spec", "network", "publishNotReadyAddresses");
    json_put(jobset, failure_policy(&job->restart), "spec", "failurePolicy");
    json_add(jobset, replicated_job(job, pod_template(arena, job, facts, object_name(secret))),
             "spec", "replicatedJobs");
    return (struct manifest){secret, jobset};
}

json_t *manifest_list(struct arena *arena, const struct manifest *manifest)
{
    return json_own(arena, json_make("{s:s, s:s, s:[O*O]}", "apiVersion", "v1", "kind", "List",
                                     "items", manifest->secret, manifest->jobset));
}

static json_t *from_template(struct arena *arena, const char *api, const char *kind,
                             const char *name, const json_t *template)
{
    json_t *object = new_object(arena, api, kind, name, NULL);

    json_object_update_missing(json_at(object, "metadata"), json_at(template, "metadata"));
    json_object_set(object, "spec", json_at(template, "spec"));
    return object;
}

json_t *manifest_sample_job(struct arena *arena, const json_t *jobset, const json_t *replicated)
{
    const char *name =
        arena_printf(arena, "%s-%s-%d", object_name(jobset), json_text(replicated, "name"),
                     (int)json_int(replicated, 1, "replicas") - 1);

    return from_template(arena, "batch/v1", "Job", name, json_at(replicated, "template"));
}

json_t *manifest_sample_pod(struct arena *arena, const json_t *job)
{
    return from_template(arena, "v1", "Pod", object_name(job), json_at(job, "spec", "template"));
}
