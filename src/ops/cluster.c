#include "ops/cluster.h"

#include "base/text.h"
#include "client/reference.h"
#include "infra/checks.h"
#include "infra/cluster_plan.h"
#include "infra/kind.h"
#include "infra/resources.h"
#include "infra/sweep.h"
#include "manifest/queues.h"
#include "model/names.h"
#include "ops/config.h"

#include <string.h>

static int read_target(struct arena *arena, const char *target, struct gke_name *name,
                       struct err *err)
{
    return gke_name_parse(arena, text_or(text_after(target, GKE_SCHEME), ""), name, err);
}

/* What jobs would go to. Whatever is wrong with that is for the commands about jobs to say. */
static struct gke_name default_name(struct arena *arena)
{
    scoped(err) struct err ignored = {0};
    struct job job;
    struct gke_name name;

    if (config_gather(arena, &(struct job_sources){0}, &job, &ignored) == 0 &&
        read_target(arena, job.destination.target, &name, &ignored) == 0)
        return name;

    const json_t *saved = config_read(arena, &ignored);

    return (struct gke_name){json_text(saved, "project"), json_text(saved, "location")};
}

static int check_part(const char *part, const char *flag, const char *text, bool needed,
                      struct err *err)
{
    if (!text && needed)
        return err_usage(err, "--%s: is needed", flag);
    return text && gke_check_part(part, text, err) < 0 ? err_wrap(err, "--%s", flag) : 0;
}

int cluster_open(struct arena *arena, struct cluster_spec *spec, enum cluster_naming naming,
                 struct report *report, struct site *site, struct err *err)
{
    struct gke_name *name = &site->cluster, usual = default_name(arena);
    bool of_cluster = naming != NAMING_PLACE;

    *site = (struct site){
        arena, report, google_open(arena, err), {spec->project, spec->location, spec->name}};
    if (!site->google)
        return -1;
    if (spec->target && read_target(arena, spec->target, name, err) < 0)
        return err_wrap(err, "--target");

    const struct gcloud_config *gcloud = &site->google->config;

    spec->project = name->project =
        text_or(name->project, text_or(usual.project, gcloud_property(gcloud, "core/project")));
    if (of_cluster)
        name->location =
            text_or(name->location,
                    text_or(usual.location, text_or(gcloud_property(gcloud, "compute/zone"),
                                                    gcloud_property(gcloud, "compute/region"))));
    spec->location = name->location;
    spec->name = name->cluster =
        text_or(name->cluster, naming == NAMING_DEFAULT ? usual.cluster : NULL);
    if (check_part("cluster", "cluster", name->cluster, of_cluster, err) < 0 ||
        check_part("project", "project", name->project, true, err) < 0)
        return -1;
    return check_part("location", "zone", name->location, of_cluster, err);
}

const char *cluster_project_number(struct site *site, struct err *err)
{
    const char *id = site->cluster.project;
    const json_t *project =
        google_get(site->arena, site->google, project_url(site->arena, id), err);
    const char *number = text_or(json_text(project, "projectNumber"), NULL);

    if (project && !number)
        err_fail(err, "project %s: its number is unknown", id);
    return number;
}

const char *cluster_kueue_api(struct site *site, struct err *err)
{
    struct kube *kube = site_kube(site, err);
    const json_t *group =
        kube ? kube_call(site->arena, kube, "GET", "/apis/kueue.x-k8s.io", NULL, err) : NULL;

    if (!kube || (!group && !err_catch(err, ERR_NOT_FOUND)))
        return NULL;
    return group && !json_where(json_at(group, "versions"), "groupVersion", KUEUE_API)
               ? KUEUE_OLD_API
               : KUEUE_API;
}

static bool is_version(const char *offered, const char *asked)
{
    const char *rest = text_after(offered, asked);

    return rest && (!*rest || strchr(".-", *rest) || text_ends(asked, "."));
}

/* The channel that the flags insist on, or NULL. */
static const char *channel_asked(const struct cluster_spec *spec)
{
    const char *channel = json_text(spec->custom.cluster, "releaseChannel", "channel");

    return text_is(channel, "UNSPECIFIED") ? NULL : channel;
}

static int choose_version(struct site *site, const struct cluster_spec *spec,
                          struct cluster_facts *facts, struct err *err)
{
    const char *asked = spec->gke_version, *only = channel_asked(spec),
               *usual = text_or(only, "REGULAR");
    struct arena *arena = site->arena;
    const char *url = google_url(arena, "container", "v1/projects/%s/locations/%s/serverConfig",
                                 facts->name.project, facts->name.location);
    const json_t *config = google_get(arena, site->google, url, err),
                 *channels = json_at(config, "channels");

    if (!config)
        return err_wrap(err, "--zone %s", facts->zone);
    if (!asked) {
        facts->version =
            json_text(json_where(channels, "channel", facts->channel), "defaultVersion");
        return 0;
    }
    for (const char *const *channel = WORDS(usual, only ? NULL : "RAPID", "STABLE", "EXTENDED");
         *channel; channel++) {
        json_each (offered, json_at(json_where(channels, "channel", *channel), "validVersions")) {
            if (is_version(json_string_value(offered), asked)) {
                facts->version = json_string_value(offered);
                facts->channel = *channel;
                return 0;
            }
        }
    }

    struct strs offers =
        json_to_strs(arena, json_at(json_where(channels, "channel", usual), "validVersions"));

    err_fail(err, "--gke-version: %s %s in %s",
             only ? "the release channel does not offer" : "no release channel offers", asked,
             facts->name.location);
    return err_hint(err, "the %s channel has %s", text_lower(arena, usual),
                    strs_join(arena, &offers, ", "));
}

/* Each cube must lie in one sub-block, so those are what is filled. */
static int add_sub_blocks(struct site *site, const struct reserved *whole, struct reserveds *found,
                          struct err *err)
{
    struct reserveds parts = {0};

    if (whole->path.sub_block) {
        if (!text_is(reserved_health(whole), "DEGRADED"))
            vec_push(site->arena, found, *whole);
        return 0;
    }
    if (reserved_parts(site->arena, site->google, whole, &parts, err) < 0)
        return -1;
    vec_each (part, &parts) {
        if (add_sub_blocks(site, part, found, err) < 0)
            return -1;
    }
    return 0;
}

static int read_reservations(struct site *site, const struct cluster_spec *spec,
                             struct cluster_facts *facts, struct err *err)
{
    vec_each (path, &spec->reservations) {
        struct reserved reserved = {*path};

        /* The owner of a shared reservation may let it be used but not read. */
        if (reserved_read(site->arena, site->google, spec->project, facts->zone, *path, &reserved,
                          err) < 0) {
            if (spec->super_slicing || spec->reservations.len > 1 || !err_catch(err, ERR_DENIED))
                return -1;
            vec_push(site->arena, &facts->reserved, (struct reserved){*path});
            continue;
        }
        if (reserved_check_fit(&reserved, spec->shape.machine_type, spec->shape.accelerator, err) <
            0)
            return -1;
        if ((spec->sub_slicing || spec->super_slicing) &&
            !text_is(json_text(reserved.reservation, "deploymentType"), "DENSE"))
            return err_fail(err, "reservation %s: slicing needs the deployment type DENSE",
                            path->name);
        if (!spec->super_slicing)
            vec_push(site->arena, &facts->reserved, reserved);
        else if (add_sub_blocks(site, &reserved, &facts->reserved, err) < 0)
            return -1;
    }
    return 0;
}

static int read_project_number(struct site *site, const struct cluster_spec *spec,
                               struct cluster_facts *facts, struct err *err)
{
    if (!spec->checkpointing && !spec->ml_diagnostics)
        return 0;
    facts->project_number = cluster_project_number(site, err);
    return facts->project_number ? 0 : -1;
}

static int read_contents(struct site *site, struct cluster_facts *facts, struct err *err)
{
    struct arena *arena = site->arena;
    const char *maps = "/api/v1/namespaces/default/configmaps", *name = facts->name.cluster;
    const char *kueue = arena_printf(arena, "/apis/%s", facts->kueue_api);
    const struct {
        const char *parent, *name;
        const json_t **object;
    } reads[] = {
        {maps, cluster_record_name(arena, name, "metadata"), &facts->metadata},
        {kueue, "clusterqueues/" USUAL_CLUSTER_QUEUE, &facts->queue},
        {kueue, "resourceflavors", &facts->flavors},
    };
    struct http_call *calls[ARRAY_LEN(reads)];

    for (size_t i = 0; i < ARRAY_LEN(reads); i++)
        calls[i] = kube_start(arena, site->kube, "GET",
                              arena_printf(arena, "%s/%s", reads[i].parent, reads[i].name), NULL);
    for (size_t i = 0; i < ARRAY_LEN(reads); i++) {
        if (!(*reads[i].object = kube_wait(arena, calls[i], err)) && !err_catch(err, ERR_NOT_FOUND))
            return err_wrap(err, "%s", reads[i].name);
    }
    return 0;
}

static int take_cluster(struct site *site, struct cluster_facts *facts, struct err *err)
{
    const char *status = json_text(facts->live, "status");

    facts->name = site->cluster;
    facts->version = json_text(facts->live, "currentMasterVersion");
    if (text_among(status, WORDS("STOPPING", "ERROR"))) {
        err_fail(err, "%s: is in state %s: %s", gke_name_format(site->arena, &site->cluster),
                 status, text_or(json_text(facts->live, "statusMessage"), "no reason given"));
        return err_hint(err, "run 'muster cluster delete' to its end first");
    }
    if (text_is(status, "PROVISIONING"))
        return 0;
    return (facts->kueue_api = cluster_kueue_api(site, err)) ? read_contents(site, facts, err) : -1;
}

static struct cluster_facts assume_facts(const struct site *site, const struct cluster_spec *spec)
{
    const char *region = gke_region_of(site->arena, spec->location);

    return (struct cluster_facts){
        .name = {spec->project, region, spec->name},
        .zone = text_is(region, spec->location) ? NULL : spec->location,
        .version = spec->gke_version,
        .channel = text_or(channel_asked(spec), spec->gke_version ? "REGULAR" : "RAPID"),
        .project_number = "PROJECT_NUMBER",
        .kueue_api = KUEUE_API,
    };
}

static void assume_reservation(const struct site *site, const struct cluster_spec *spec,
                               struct cluster_facts *facts)
{
    if (!spec->reservations.len)
        return;
    vec_push(site->arena, &facts->reserved, (struct reserved){spec->reservations.items[0]});
    report_notice(site->report, "Assuming that reservation %s fits, and has room for all",
                  spec->reservations.items[0].name);
}

static int gather_facts(struct site *site, const struct cluster_spec *spec,
                        struct cluster_facts *facts, struct err *err)
{
    struct strs apis = {0};

    strs_extend(site->arena, &apis,
                WORDS("container", "compute", spec->own_account ? "iam" : NULL));
    if (spec->tensorboard)
        vec_push(site->arena, &apis, "aiplatform");
    if (checks_apis(site, apis.items, err) < 0)
        return -1;
    facts->live = gke_get(site->arena, site->google, &site->cluster, err);
    if (facts->live ? take_cluster(site, facts, err) < 0
                    : !err_catch(err, ERR_NOT_FOUND) || choose_version(site, spec, facts, err) < 0)
        return -1;
    if (read_project_number(site, spec, facts, err) < 0)
        return -1;
    return read_reservations(site, spec, facts, err);
}

int cluster_create(struct site *site, struct cluster_spec *spec, bool offline, struct plan *plan,
                   struct err *err)
{
    if (cluster_spec_complete(site->arena, spec, true, err) < 0)
        return -1;

    struct cluster_facts facts = assume_facts(site, spec);

    if (!facts.zone)
        return err_usage(err, "--zone: needs the zone of the machines, such as %s-a, not a region",
                         spec->location);
    report_notice(site->report, "Cluster %s in %s: %d x %s, %s", spec->name, facts.zone,
                  spec->shape.tpu ? spec->num_slices : spec->num_slices * spec->num_nodes,
                  shape_describe(site->arena, &spec->shape), capacity_name(spec->capacity));
    if (offline) {
        report_notice(site->report, "Assuming that none of it exists yet; --dry-run=server looks");
        assume_reservation(site, spec, &facts);
    } else if (gather_facts(site, spec, &facts, err) < 0) {
        return -1;
    }
    site->cluster = facts.name;
    *plan = cluster_plan_new(site->arena, &facts.name);
    return cluster_plan_create(plan, spec, &facts, site->report, err);
}

int cluster_adapt(struct site *site, struct cluster_spec *spec, bool offline, struct plan *plan,
                  struct err *err)
{
    struct cluster_facts facts = assume_facts(site, spec);

    if (cluster_spec_complete(site->arena, spec, false, err) < 0)
        return -1;
    if (offline) {
        report_notice(site->report, "Assuming a regional cluster with only the pools that the "
                                    "flags describe; --dry-run=server looks");
        assume_reservation(site, spec, &facts);
    } else if (!(facts.live = gke_get(site->arena, site->google, &site->cluster, err)) ||
               take_cluster(site, &facts, err) < 0 ||
               read_project_number(site, spec, &facts, err) < 0) {
        return -1;
    }
    *plan = cluster_plan_new(site->arena, &facts.name);
    return cluster_plan_adapt(plan, spec, &facts, site->report, err);
}

static const char *list_pools(struct arena *arena, const json_t *cluster)
{
    struct strs names = {0};

    json_each (pool, json_at(cluster, "nodePools"))
        vec_push(arena, &names, text_or(json_text(pool, "name"), "?"));
    return arena_printf(arena, "with all its jobs and pools%s%s", names.len ? ", " : "",
                        strs_join(arena, &names, ", "));
}

int cluster_delete(struct site *site, struct cluster_spec *spec, bool offline, struct plan *plan,
                   struct err *err)
{
    scoped(err) struct err missing = {0};
    struct arena *arena = site->arena;
    const json_t *live = offline ? NULL : gke_get(arena, site->google, &site->cluster, &missing);
    struct step *cluster = NULL;

    if (missing.kind && missing.kind != ERR_NOT_FOUND)
        return err_copy(err, &missing);
    if (offline)
        site->cluster = assume_facts(site, spec).name;
    *plan = cluster_plan_new(arena, &site->cluster);
    if (live || offline) {
        cluster = plan_add(plan, &kind_cluster, gke_url(arena, &site->cluster), NULL);
        cluster->stranger = STRANGER_NAMED;
        cluster->why = list_pools(arena, live);
    }
    if (offline) {
        report_notice(site->report, "Assuming a regional cluster; --dry-run=server also lists the "
                                    "networks and the like that go with it");
        return 0;
    }
    if (plan_sweep(plan, site, cluster, err) < 0)
        return -1;
    return plan->steps.len ? 0 : err_copy(err, &missing);
}

int cluster_cache_image(struct site *site, const struct cache_request *request, bool offline,
                        struct plan *plan, struct err *err)
{
    struct arena *arena = site->arena;
    struct image_cache cache = {text_or(request->key, "containerimage"), request->image};
    struct reference reference;
    const json_t *live = NULL;

    if (reference_parse(arena, cache.image, &reference, err) < 0)
        return err_wrap(err, "the image");
    if (name_check_label(cache.name, err) < 0)
        return err_wrap(err, "--cache-key");
    if ((request->type &&
         shape_parse(arena, (struct shape_request){request->type}, &cache.shape, err) < 0) ||
        (!offline && !site_kube(site, err)))
        return -1;

    const char *path =
        arena_printf(arena, "/apis/apps/v1/namespaces/default/daemonsets/%s", cache.name);

    if (!offline && !(live = kube_call(arena, site->kube, "GET", path, NULL, err)) &&
        !err_catch(err, ERR_NOT_FOUND))
        return err_wrap(err, "DaemonSet/%s", cache.name);
    *plan = cluster_plan_new(arena, &site->cluster);
    cluster_plan_cache(plan, &cache, live);
    return 0;
}
