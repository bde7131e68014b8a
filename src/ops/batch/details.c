#include "ops/batch/details.h"

#include "base/text.h"
#include "manifest/object.h"
#include "target/kube/kube_target.h"

static const char *status_of(const struct worker_pod *worker)
{
    const json_t *state = worker_container_state(worker);

    return text_or(json_text(state, "terminated", "reason"),
                   text_or(json_text(state, "waiting", "reason"),
                           text_or(json_text(worker->pod, "status", "phase"), "Pending")));
}

int batch_read_details(struct target *target, struct arena *arena, const char *name,
                       struct batch_details *details, struct err *err)
{
    struct kube_job job;

    *details = (struct batch_details){0};
    if (target->ops->skips != SKIPPED_ON_KUBE)
        return 0;
    if (kube_job_read(target, arena, name, &job, err) < 0)
        return -1;
    if (job.roster.layout.roles.len)
        details->mounts =
            json_at(job.roster.layout.roles.items->containers.items[0], "volumeMounts");
    for (int rank = 0; rank < job.roster.layout.workers; rank++) {
        const struct worker_pod *worker = &job.roster.workers[rank];

        if (worker->pod)
            vec_push(arena, &details->pods,
                     (struct pair){object_name(worker->pod), status_of(worker)});
    }
    return 0;
}
