/* The order of a submit: check, and only then install, push and create. */
#include "target/kube/create.h"

#include "base/crypto.h"
#include "base/loop.h"
#include "base/text.h"
#include "image/image.h"
#include "infra/addon.h"

#define SUBMIT_ID_DIGITS 8

/* A controller's webhook starts to answer a little after its Deployment is available. */
#define WEBHOOK_TIMEOUT MINUTE

static int check_code(const struct job *job, struct err *err)
{
    static const char *const build_only[] = {"image-repo", "platform"};
    const struct code *code = &job->code;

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

static int install_jobset(struct target *target, const struct job *job, enum submit_mode mode,
                          const struct manifest *manifest, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    const char *source = text_or(job->jobset_manifest, addon_source(&arena, &addon_jobset));
    const json_t *objects;

    if (mode != SUBMIT_REAL) {
        err_fail(err, "%s: JobSet is not installed", target->name);
        return err_hint(err, "a real submit offers to install it");
    }
    if (report_confirm(target->report, err, "JobSet is not installed on %s. Install it from %s?",
                       target->name, source) < 0)
        return -1;
    if (!(objects = addon_read(&arena, source, err)) ||
        addon_apply(kube_of(target), objects, target->report, err) < 0)
        return err_wrap(err, "cannot install JobSet");
    report_notice(target->report, "Installed JobSet");
    for (int64_t began = clock_steady(); create_trial(target, manifest, err) < 0;) {
        if (clock_steady() - began > WEBHOOK_TIMEOUT || !err_catch(err, ERR_UNAVAILABLE) ||
            loop_sleep(SECOND, err) < 0)
            return -1;
    }
    return 0;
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

static void note_assumptions(struct target *target, const struct job *job)
{
    if (job->code.base_image)
        report_notice(target->report,
                      "Assumed: a placeholder for the image, which a dry run does not build%s",
                      job->code.workdir ? "" : ", and /app as its working directory");
    if (!job->queue)
        report_notice(target->report,
                      "Assumed: no queue; a real submit looks for the namespace's LocalQueue");
}

int kube_submit(struct target *target, struct job *job, enum submit_mode mode, const char **id,
                json_t **plan, struct err *err)
{
    struct arena *arena = target->arena;
    struct image_request request = {&job->code, job->name, target->report};
    struct image_build *build = NULL;

    if (check_code(job, err) < 0 || manifest_check(job, err) < 0)
        return -1;

    struct manifest_facts facts = {
        .namespace = kube_of(target)->namespace,
        .image = image_placeholder(arena, &job->code),
        .workdir = text_or(job->code.workdir, job->code.base_image ? "/app" : NULL),
        .queue = job->queue,
        .pod_priority = job->priority,
    };
    struct manifest manifest = manifest_build(arena, job, &facts);

    if (mode == SUBMIT_DRY) {
        note_assumptions(target, job);
        *plan = manifest_list(arena, &manifest);
        return 0;
    }

    /* The cluster answers while the context is walked and the base image is looked up. */
    struct preflight found = preflight_start(arena, target, job, manifest.jobset);

    if (mode == SUBMIT_REAL && job->code.base_image &&
        !(build = image_prepare(arena, &request, err)))
        return -1;
    if (preflight_finish(&found, &facts, err) < 0)
        return -1;
    manifest = manifest_build(arena, job, &facts);
    if (found.lacks_jobset && install_jobset(target, job, mode, &manifest, err) < 0)
        return -1;
    if (mode == SUBMIT_DRY_SERVER) {
        *plan = manifest_list(arena, &manifest);
        return create_trial(target, &manifest, err);
    }
    if (build && push_image(build, job, &facts, err) < 0)
        return -1;
    facts.submit_id = random_hex(arena, SUBMIT_ID_DIGITS);
    manifest = manifest_build(arena, job, &facts);
    *id = create_job(target, &manifest, &found, err);
    return *id ? 0 : -1;
}
