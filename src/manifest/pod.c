#include "manifest/pod.h"

#include "base/clock.h"
#include "base/text.h"
#include "manifest/keys.h"
#include "manifest/object.h"
#include "manifest/wrapper.h"

/* PyTorch's usual port. Each pod has a network of its own, so it is free. */
#define MASTER_PORT 29500

static json_t *variable_from_mark(struct arena *arena, const char *name, const char *key)
{
    return json_make("{s:s, s:{s:{s:s}}}", "name", name, "valueFrom", "fieldRef", "fieldPath",
                     arena_printf(arena, "metadata.annotations['%s']", key));
}

static json_t *environment(struct arena *arena, const struct job *job,
                           const struct variables *variables, const char *secret)
{
    static const char *const marks[] = {
        [FROM_SLICE] = JOBSET_KEY("job-index"),
        [FROM_ATTEMPT] = JOBSET_KEY("restart-attempt"),
    };
    json_t *env = json_make("[oo]", variable_from_mark(arena, WRAPPER_SLICE, marks[FROM_SLICE]),
                            variable_from_mark(arena, WRAPPER_ATTEMPT, marks[FROM_ATTEMPT]));

    vec_each (variable, variables) {
        if (variable->source == FROM_TEXT)
            json_array_append_new(env, json_make("{s:s, s:s}", "name", variable->name, "value",
                                                 object_escape(arena, variable->text)));
        else if (variable->source != FROM_RANK)
            json_array_append_new(
                env, variable_from_mark(arena, variable->name, marks[variable->source]));
    }
    vec_each (pair, &job->secrets)
        json_array_append_new(env,
                              json_make("{s:s, s:{s:{s:s, s:s}}}", "name", pair->name, "valueFrom",
                                        "secretKeyRef", "name", secret, "key", pair->name));
    return env;
}

static void add_resource(json_t *container, const char *resource, const char *amount)
{
    json_put_text(container, amount, "resources", "requests", resource);
    json_put_text(container, amount, "resources", "limits", resource);
}

static json_t *worker_container(struct arena *arena, const struct job *job,
                                const struct manifest_facts *facts, const char *secret)
{
    struct rendezvous at = {arena_printf(arena, "%s-" MAIN_ROLE "-0-0.%s", job->name, job->name),
                            MASTER_PORT};
    struct variables variables = variables_of(arena, job, at);
    const char *script = object_escape(arena, wrapper_script(arena, job, &variables));
    json_t *container = json_make("{s:s, s:s, s:[ssss]}", "name", WORKER_CONTAINER, "image",
                                  facts->image, "command", "/bin/sh", "-c", script, "sh");

    if (job->command)
        json_add(container, json_string(object_escape(arena, job->command)), "args");
    vec_each (word, &job->argv)
        json_add(container, json_string(object_escape(arena, *word)), "args");
    json_put_text(container, facts->workdir, "workingDir");
    json_put(container, environment(arena, job, &variables, secret), "env");
    add_resource(container, "cpu", job->cpus);
    add_resource(container, "memory", job->memory);
    if (job->gpus_per_node)
        add_resource(container, "nvidia.com/gpu", arena_printf(arena, "%d", job->gpus_per_node));
    return container;
}

json_t *pod_template(struct arena *arena, const struct job *job, const struct manifest_facts *facts,
                     const char *secret)
{
    json_t *container = worker_container(arena, job, facts, secret);
    json_t *spec =
        json_make("{s:s, s:I}", "restartPolicy", "Never", "terminationGracePeriodSeconds",
                  (json_int_t)duration_seconds(job->grace_period));

    json_put_text(spec, facts->pod_priority, "priorityClassName");
    json_add(spec, container, "containers");

    /* The usual 64 MB of shared memory is too little for data loaders and NCCL. */
    json_add(spec, json_make("{s:s, s:{s:s}}", "name", "dshm", "emptyDir", "medium", "Memory"),
             "volumes");
    json_add(container, json_make("{s:s, s:s}", "name", "dshm", "mountPath", "/dev/shm"),
             "volumeMounts");
    return json_make("{s:{}, s:o}", "metadata", "spec", spec);
}
