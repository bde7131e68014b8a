/* The order of a submit: check, and only then install, push and create. */
#include "target/kube/create.h"

#include "base/crypto.h"
#include "base/text.h"
#include "image/image.h"
#include "manifest/object.h"
#include "manifest/queues.h"
#include "target/kube/setup.h"
#include "target/kube/summary.h"

#define SUBMIT_ID_DIGITS 8

/* The images that are named by other settings than --image. */
static int check_pathways_images(const struct job *job, struct err *err)
{
    const struct pathways *pathways = &job->pathways;
    const struct pair images[] = {
        {"pathways-proxy-server-image", pathways->proxy.image},
        {"pathways-server-image", pathways->server.image},
        {"pathways-worker-image", pathways->worker.image},
        {"pathways-colocated-python-sidecar-image", pathways->sidecar_image},
    };

    for (size_t i = 0; i < ARRAY_LEN(images); i++) {
        if (image_check(&(struct code){.image = images[i].value}, err) < 0) {
            err_usage(err, "%s", text_or(text_after(err->message, "--image: "), err->message));
            return job_blame(job, images[i].name, err);
        }
    }
    return 0;
}

static int check_code(struct job *job, struct err *err)
{
    static const char *const build_only[] = {"image-repo", "platform"};
    struct code *code = &job->code;

    if (check_pathways_images(job, err) < 0)
        return -1;
    if (job->pathways.headless) {
        *code = (struct code){0};
        job->secrets.len = 0;
        return 0;
    }
    if (!code->image && !code->base_image) {
        err_usage(err, "the job has no image");
        return err_hint(err,
                        "give --image, or --base-image with --build-context to ship a directory");
    }
    /* As saved defaults these may lie idle, but as flags they promise a build. */
    for (size_t i = 0; code->image && i < ARRAY_LEN(build_only); i++) {
        if (text_starts(json_text(job->settings.origins, build_only[i]), "--"))
            return err_usage(err, "--%s: nothing is built, since --image is used as it is",
                             build_only[i]);
    }
    return image_check(code, err);
}

/* From here on the job names the image by digest, so that `job get` reproduces it. */
static int push_image(struct image_build *build, struct job *job, struct manifest_facts *facts,
                      struct err *err)
{
    struct image_result built;

    if (image_push(build, &built, err) < 0)
        return -1;
    facts->image = job->code.image = built.image;
    facts->workdir = built.workdir;
    settings_set(&job->settings, "image", built.image);
    settings_set(&job->settings, "workdir", built.workdir);
    return 0;
}

/* Likewise the slice, whose name may mean another to another tool or on another cluster. */
static void record_shape(struct job *job)
{
    const struct shape *shape = &job->hardware.shape;

    if (shape->tpu && !shape->machine_named)
        settings_set(&job->settings, "compute-type", shape->name);
    if (shape->tpu)
        settings_set(&job->settings, "topology", shape->topology);
}

static void say_nothing(struct report *report, enum report_level level, const char *text)
{
    (void)report;
    (void)level;
    (void)text;
}

/* Places `job`, which is a copy of the survey's, without a word. */
static bool try_placing(const struct survey *survey, struct job *job, struct placement *placement)
{
    scoped(err) struct err unplaced = {0};

    return placement_plan(survey->target->arena, job, &survey->inventory,
                          &(struct report){.say = say_nothing}, placement, &unplaced) == 0;
}

static int place(struct survey *survey, struct manifest_facts *facts, struct manifest *manifest,
                 struct err *err)
{
    struct target *target = survey->target;
    struct job *job = survey->job, copy = *job;

    if (!try_placing(survey, &copy, &facts->placement))
        survey_recount(survey);
    if (placement_plan(target->arena, job, &survey->inventory, target->report, &facts->placement,
                       err) < 0)
        return -1;
    record_shape(job);
    *manifest = manifest_build(target->arena, job, facts);
    if (manifest_check(job, facts, manifest, err) < 0)
        return -1;
    summary_tell(target, job, &facts->placement);
    target->jobset = manifest->jobset;
    return 0;
}

/* A first manifest, for the server to try during the survey. A failure to place it waits. */
static int draft(const struct survey *survey, struct manifest_facts facts,
                 struct manifest *manifest, struct err *err)
{
    struct arena *arena = survey->target->arena;
    struct job job = *survey->job;

    try_placing(survey, &job, &facts.placement);
    *manifest = manifest_build(arena, &job, &facts);
    return manifest_check(&job, &facts, manifest, err);
}

static void warn_of_queue(struct survey *survey, const struct preflight *found,
                          const json_t *jobset)
{
    struct arena *arena = survey->target->arena;

    json_each (queue, found->cluster_queue ? survey_cluster_queues(survey) : NULL) {
        struct strs lacking = queues_uncovered(arena, queue, jobset);

        if (lacking.len && text_is(object_name(queue), found->cluster_queue))
            report_warning(survey->target->report,
                           "ClusterQueue %s has no quota of %s, which the job asks for; Kueue will "
                           "keep it suspended until that is added to the queue's coveredResources",
                           found->cluster_queue, strs_join(arena, &lacking, " or "));
    }
}

static int try_on_server(const struct preflight *found, const struct manifest *manifest,
                         struct err *err)
{
    if (found->replaces && found->job->dialect->offers_replacing)
        report_notice(found->target->report, "%s exists; a real submit offers to replace it",
                      found->job->name);
    if (found->lacks_queue || found->lacks_priority)
        report_notice(found->target->report,
                      "The cluster lacks the job's %s; a real submit offers to set that up",
                      found->lacks_queue ? "queue" : "priority class");
    if (!found->lacks_jobset)
        return create_trial(found->target, manifest, err);
    err_fail(err, "%s: JobSet is not installed", found->target->name);
    return err_hint(err, "a real submit offers to install it");
}

int kube_submit(struct target *target, struct job *job, enum submit_mode mode, const char **id,
                json_t **plan, struct err *err)
{
    struct arena *arena = target->arena;
    struct image_request request = {&job->code, job->name, target->report,
                                    job->dialect->only_dockerignore};
    struct image_build *build = NULL;
    struct survey survey = survey_new(target, job);
    struct manifest manifest;

    if (check_code(job, err) < 0)
        return -1;

    struct manifest_facts facts = {
        .namespace = kube_of(target)->namespace,
        .image = job->pathways.headless ? NULL : image_placeholder(arena, &job->code),
        .workdir = text_or(job->code.workdir, job->code.base_image ? "/app" : NULL),
        .queue = text_or(job->queue, job->dialect->queue),
        .pod_priority = job->priority,
    };

    if (mode == SUBMIT_DRY) {
        survey_assume(&survey);
        if (place(&survey, &facts, &manifest, err) < 0)
            return -1;
        summary_tell_assumptions(target, job, &facts.placement);
        *plan = manifest_list(arena, &manifest);
        return 0;
    }
    if (draft(&survey, facts, &manifest, err) < 0)
        return -1;

    /* The cluster answers while the context is walked and the base image is looked up. */
    struct preflight found = preflight_start(arena, target, job, manifest.jobset);

    survey_start(&survey);
    found.can_set_up = survey.inventory.knowledge == KNOWN_POOLS;
    if (mode == SUBMIT_REAL && job->code.base_image &&
        !(build = image_prepare(arena, &request, err)))
        return -1;
    if (preflight_finish(&found, &facts, err) < 0 || survey_finish(&survey, err) < 0 ||
        place(&survey, &facts, &manifest, err) < 0)
        return -1;
    warn_of_queue(&survey, &found, manifest.jobset);
    if (mode == SUBMIT_DRY_SERVER) {
        *plan = manifest_list(arena, &manifest);
        return try_on_server(&found, &manifest, err);
    }
    if (create_ask_to_replace(target, job, &manifest, &found, err) < 0 ||
        (found.lacks_jobset && setup_jobset(target, job, &manifest, err) < 0) ||
        setup_queueing(&found, &survey, &facts, err) < 0 ||
        (build && push_image(build, job, &facts, err) < 0))
        return -1;
    facts.submit_id = random_hex(arena, SUBMIT_ID_DIGITS);
    manifest = manifest_build(arena, job, &facts);
    if (manifest_check(job, &facts, &manifest, err) < 0)
        return -1;
    target->jobset = manifest.jobset;
    *id = create_job(target, &manifest, &found, err);
    return *id ? 0 : -1;
}
