#include "ops/storage.h"

#include "base/path.h"
#include "base/text.h"
#include "infra/kind.h"
#include "infra/resources.h"
#include "infra/volume.h"
#include "manifest/object.h"
#include "model/wiring.h"
#include "target/kube/attached.h"
#include "target/kube/filestore.h"

#include <string.h>

/* A bucket has no size, but a claim must name one. */
#define BUCKET_GIB 5

struct attachment {
    struct arena *arena;
    struct storage_session *session;
    const struct storage_request *request;

    struct backing backing;
    struct volume_objects objects;
    struct storage storage;
    const char *project_number;
    bool lacks_definition;
    bool inherited; /* xpk has attached it already */
    struct step *creation;
};

static const char *network_of(const struct storage_session *session)
{
    const char *path = json_text(session->gke, "networkConfig", "network");

    if (text_starts(path, "projects/"))
        return path;
    return arena_printf(session->site.arena, "projects/%s/global/networks/%s",
                        text_or(session->site.cluster.project, ""),
                        path_name(text_or(json_text(session->gke, "network"), "default")));
}

static int name_backing(struct attachment *self, struct err *err)
{
    const struct storage_request *request = self->request;
    const char *bucket = text_or(text_after(request->bucket, "gs://"), request->bucket);
    struct backing *backing = &self->backing;

    if (bucket && text_ends(bucket, "/"))
        bucket = arena_strndup(self->arena, bucket, strlen(bucket) - 1);
    *backing = (struct backing){backing_type_of(request->type),
                                self->session->site.cluster.project,
                                request->location,
                                text_or(bucket, text_or(request->instance, request->name)),
                                request->vol,
                                request->tier,
                                network_of(self->session)};
    if (request->create && backing->type == BACKING_FILESTORE) {
        backing->tier = text_upper(self->arena, text_or(request->tier, "REGIONAL"));
        backing->share = text_or(request->vol, "default");
    } else if (request->create && backing->type == BACKING_DISK) {
        backing->tier = text_or(request->tier, "pd-balanced");
    }
    return storage_parse_size(request->size, &backing->gib, err) < 0 ? -1
                                                                     : backing_check(backing, err);
}

static int read_manifest(struct attachment *self, struct err *err)
{
    const char *namespace = self->session->site.kube->namespace;

    if (volume_read(self->arena, self->request->manifest, self->backing.type, namespace,
                    &self->objects, err) < 0) {
        err->kind = ERR_USAGE;
        return -1;
    }

    const char *stated = json_text(self->objects.claim, "metadata", "namespace");
    struct backing named =
        backing_of_volume(self->arena, self->objects.volume, self->backing.project);
    bool flagged = self->request->create || self->request->bucket;

    if (self->session->namespace_given && !text_is(stated, namespace))
        return err_usage(err, "%s: its claim is in namespace %s, not %s", self->request->manifest,
                         stated, namespace);
    if (flagged && named.name && !text_is(named.name, self->backing.name))
        return err_usage(err, "%s: its volume leads to %s, not %s", self->request->manifest,
                         named.name, self->backing.name);
    if (!flagged)
        self->backing.name = named.name;
    return 0;
}

/* Stands in for what is known only of an instance that exists. */
static int assume_backing(struct attachment *self, struct err *err)
{
    struct backing *backing = &self->backing;

    if (!self->request->create && backing->type == BACKING_FILESTORE)
        backing->location = text_or(backing->location, self->session->site.cluster.location);
    else if (storage_place(self->session, backing, err) < 0)
        return -1;
    if (backing->type == BACKING_BUCKET)
        return 0;
    backing->address = PLACEHOLDER_ADDRESS;
    backing->gib = backing->gib ? backing->gib : ASSUMED_GIB;
    if (backing->type == BACKING_FILESTORE)
        backing->share = text_or(backing->share, "default");
    return 0;
}

static int find_backing(struct attachment *self, struct err *err)
{
    const struct storage_request *request = self->request;
    struct storage_session *session = self->session;
    struct backing *backing = &self->backing;

    if (!request->create && (request->manifest || backing->type == BACKING_BUCKET))
        return 0;
    if (storage_require_gke(
            session, request->create ? "create storage" : "attach this type with no --manifest",
            err) < 0 ||
        ((request->create || session->mode == SUBMIT_DRY) && assume_backing(self, err) < 0))
        return -1;
    if (session->mode == SUBMIT_DRY)
        return 0;

    const json_t *live = storage_locate(session, backing, err);

    if (!live)
        return request->create && err_catch(err, ERR_NOT_FOUND) ? 0 : -1;
    if (request->create && !text_is(json_text(live, "labels", OWNER_MARK),
                                    storage_begin(session, backing->name)->owner)) {
        err_fail(err, "%s: exists already", backing_describe(self->arena, backing));
        return err_hint(err, "'muster storage attach' mounts it as it is");
    }
    /* The plan will wait for what an earlier run began. */
    if (request->create &&
        text_is(text_or(json_text(live, "state"), json_text(live, "status")), "CREATING"))
        return 0;
    return backing_note(self->arena, backing, live, err);
}

static void describe(struct attachment *self)
{
    const struct storage_request *request = self->request;
    const struct site *site = &self->session->site;
    bool is_bucket = self->backing.type == BACKING_BUCKET;
    const char *version = json_text(self->session->gke, "currentMasterVersion");
    const char *usual_options = is_bucket ? "implicit-dirs" : NULL;
    struct volume_options options = {
        .name = request->name,
        .namespace = site->kube->namespace,
        .access_mode = request->access_mode,
        .mount_options = request->mount_options ? request->mount_options : usual_options,
        .prefetch = !request->no_prefetch_metadata,
        .as_pod = version && !request->no_grant && !version_precedes(version, POD_IDENTITY_VERSION),
    };
    scoped(err) struct err checked = {0};

    if (is_bucket && !self->backing.gib)
        self->backing.gib = BUCKET_GIB;
    if (!request->manifest)
        self->objects = volume_build(self->arena, &self->backing, &options);
    self->storage = (struct storage){
        .name = request->name,
        .type = request->type,
        .cluster = text_or(site->cluster.cluster, self->session->target->name),
        .mount_point = mount_check_path(self->arena, request->mount_point, &checked),
        .auto_mount = text_is(request->auto_mount, "true"),
        .readonly = text_is(request->readonly, "true"),
        .volume = object_name(self->objects.volume),
        .claim = object_name(self->objects.claim),
        .manifest = text_or(request->manifest, ""),
        .namespace = json_text(self->objects.claim, "metadata", "namespace"),
    };
}

static int refuse_change(const struct attachment *self, const char *what, struct err *err)
{
    err_fail(err, "%s: exists with other settings", what);
    return err_hint(
        err, "choose another name, or run 'muster storage detach %s' first, which keeps the data",
        self->request->name);
}

static int check_neighbour(const struct attachment *self, const struct storage *other,
                           struct err *err)
{
    const struct storage *ours = &self->storage;
    bool same_place = text_is(other->mount_point, ours->mount_point) &&
                      text_is(storage_namespace(other), ours->namespace);

    if (!text_is(other->name, ours->name))
        return same_place && other->auto_mount && ours->auto_mount
                   ? err_usage(err,
                               "--mount-point: storage %s is mounted at %s in every job already",
                               other->name, ours->mount_point)
                   : 0;
    if (same_place && text_is(other->type, ours->type) && text_is(other->claim, ours->claim) &&
        text_is(other->volume, ours->volume) && other->auto_mount == ours->auto_mount &&
        other->readonly == ours->readonly)
        return 0;
    return refuse_change(self, arena_printf(self->arena, "storage %s", ours->name), err);
}

static bool grants_access(const struct attachment *self)
{
    return self->backing.type == BACKING_BUCKET && self->backing.name && self->backing.project &&
           !self->request->no_grant;
}

static int read_cluster(struct attachment *self, struct err *err)
{
    struct storage_session *session = self->session;
    struct kube_list list = attached_start(session->target);
    const json_t *project = NULL, *objects;

    if ((grants_access(self) &&
         !(project = google_get(self->arena, session->site.google,
                                project_url(self->arena, self->backing.project), err))) ||
        !(objects = attached_read(session->target, &list, err)))
        return -1;
    self->project_number = text_or(json_text(project, "projectNumber"), "");
    self->lacks_definition = kube_kind_is_missing(list.first_page);
    json_each (object, objects) {
        struct storage other = storage_of(object);

        if (check_neighbour(self, &other, err) < 0)
            return -1;
        /* A Storage cannot change, and these two make no difference to a job. */
        if (text_is(other.name, self->storage.name)) {
            self->inherited = !object_mark(object, OWNER_MARK);
            self->storage.cluster = other.cluster;
            self->storage.manifest = other.manifest;
        }
    }
    return 0;
}

static struct step *plan_driver(const struct attachment *self, struct plan *plan)
{
    const struct gke_name *cluster = &self->session->site.cluster;
    const char *addon = backing_addon(self->backing.type);
    struct kind *settings = arena_new(self->arena, struct kind);
    json_t *body = json_make("{s:{s:{s:b}}}", "addonsConfig", addon, "enabled", true);

    *settings = kind_cluster;
    settings->part = true;
    if (self->request->legacy_lustre_port)
        json_put(body, json_true(), "addonsConfig", addon, "enableLegacyLustrePort");
    if (self->backing.type == BACKING_BUCKET)
        json_put_text(body, workload_pool(self->arena, cluster->project), "workloadIdentityConfig",
                      "workloadPool");
    return plan_add(plan, settings, gke_url(self->arena, cluster), body);
}

/* The pool of identities exists only once a cluster of the project has Workload Identity. */
static void plan_grants(const struct attachment *self, struct plan *plan, const struct step *driver)
{
    struct strs accounts = self->request->service_accounts;

    if (!accounts.len)
        vec_push(self->arena, &accounts, "default");
    vec_each (account, &accounts) {
        const char *member =
            workload_principal(self->arena, self->project_number, self->backing.project,
                               self->storage.namespace, *account);
        struct step *grant = plan_grant(plan, backing_url(self->arena, &self->backing), member,
                                        WORDS(self->storage.readonly ? "roles/storage.objectViewer"
                                                                     : "roles/storage.objectUser"));

        plan_after(plan, plan_after(plan, grant, driver), self->creation);
    }
}

/* The Storage comes last, so that no job mounts what is only half there. */
static struct plan *build_plan(struct attachment *self)
{
    struct plan *plan =
        storage_begin(self->session, text_or(self->backing.name, self->request->name));
    const struct step *driver = self->backing.project ? plan_driver(self, plan) : NULL, *earlier;

    earlier = self->creation = self->request->create ? plan_backing(plan, &self->backing) : NULL;
    if (self->creation)
        self->creation->stranger = STRANGER_REFUSE;
    if (grants_access(self))
        plan_grants(self, plan, driver);
    json_each (object, self->objects.all)
        earlier = plan_after(plan, plan_add_object(plan, json_incref(object)), earlier);
    if (self->lacks_definition)
        plan_add_object(plan, storage_definition());
    plan_after_all(plan, plan_add_object(plan, storage_to_object(&self->storage)));
    return plan;
}

/* xpk spells sizes and attributes in its own way, so of its objects only the data is compared. */
static bool agrees(const struct attachment *self, const struct step *step)
{
    const json_t *have = json_at(step->live, "spec"), *want = json_at(step->body, "spec");

    if (!field_covers(json_at(want, "mountOptions"), json_at(have, "mountOptions")) ||
        !field_covers(json_at(have, "mountOptions"), json_at(want, "mountOptions")))
        return false;
    if (self->inherited)
        return field_covers(field_at(have, "csi.volumeHandle"), field_at(want, "csi.volumeHandle"));
    return field_covers(have, want) && json_object_size(field_at(have, "csi.volumeAttributes")) ==
                                           json_object_size(field_at(want, "csi.volumeAttributes"));
}

/* What a volume leads to cannot change, and running jobs would not notice new options. */
static int check_objects(const struct attachment *self, const struct plan *plan, struct err *err)
{
    vec_each (each, &plan->steps) {
        const struct step *step = *each;

        if (!step->live || !kind_is_in_cluster(step->kind))
            continue;
        if (json_at(step->live, "metadata", "deletionTimestamp"))
            return err_fail(err, "%s: is still being deleted", step->id);
        if (!agrees(self, step))
            return refuse_change(self, step->id, err);
    }
    return 0;
}

static int survey(struct attachment *self, struct plan *plan, struct err *err)
{
    int result = plan_survey(plan, &self->session->site, err);

    if (result < 0 && err->kind == ERR_DENIED && text_starts(err->message, "grant/"))
        return err_hint(err, "if jobs may use the bucket already, add --no-grant");
    return check_objects(self, plan, err) < 0 ? -1 : result;
}

static void tell_limits(const struct attachment *self)
{
    const struct storage_session *session = self->session;
    struct strs pools = {0};

    if (!self->backing.project)
        report_notice(session->site.report, "%s names no project, so the driver%s up to you",
                      session->target->name,
                      self->backing.type == BACKING_BUCKET ? " and access to the bucket are"
                                                           : " is");
    json_each (pool,
               self->backing.type == BACKING_BUCKET ? json_at(session->gke, "nodePools") : NULL) {
        if (!text_is(json_text(pool, "config", "workloadMetadataConfig", "mode"), "GKE_METADATA"))
            vec_push(self->arena, &pools, text_or(json_text(pool, "name"), "?"));
    }
    if (pools.len)
        report_warning(session->site.report,
                       "buckets need Workload Identity, which these pools lack: %s; 'gcloud "
                       "container node-pools update POOL --workload-metadata GKE_METADATA' "
                       "recreates a pool's nodes with it",
                       strs_join(self->arena, &pools, ", "));
    if (session->gke && !link_same(self->backing.network, network_of(session)))
        report_warning(session->site.report, "%s is on the network %s, and the cluster on %s",
                       backing_describe(self->arena, &self->backing),
                       path_name(self->backing.network), path_name(network_of(session)));
    if (session->mode != SUBMIT_REAL && text_is(self->backing.address, PLACEHOLDER_ADDRESS))
        report_notice(session->site.report, "Assumed: %s has %lld GiB%s",
                      backing_describe(self->arena, &self->backing), (long long)self->backing.gib,
                      self->backing.type == BACKING_DISK ? "" : ", at " PLACEHOLDER_ADDRESS);
    if (session->mode == SUBMIT_DRY && self->backing.project)
        report_notice(session->site.report,
                      "Assumed: the cluster is on the default network and lacks the driver%s",
                      grants_access(self) ? ", and PROJECT_NUMBER for the project's number" : "");
}

static bool reaches_beyond_cluster(const struct plan *plan)
{
    vec_each (step, &plan->steps) {
        if ((*step)->action && !kind_is_in_cluster((*step)->kind))
            return true;
    }
    return false;
}

/* An instance has no address until it exists, so it is made first and the rest planned again. */
static int create_first(struct attachment *self, struct plan *plan, struct err *err)
{
    struct step *step = self->creation;

    if (plan_apply_step(plan, step, &self->session->site, err) < 0 ||
        backing_note(self->arena, &self->backing, step->live, err) < 0)
        return -1;
    describe(self);
    return survey(self, build_plan(self), err);
}

int storage_attach(struct storage_session *session, const struct storage_request *request,
                   struct err *err)
{
    struct attachment self = {session->site.arena, session, request,
                              .project_number = "PROJECT_NUMBER", .lacks_definition = true};

    if (name_backing(&self, err) < 0 || (request->manifest && read_manifest(&self, err) < 0) ||
        find_backing(&self, err) < 0)
        return -1;
    describe(&self);
    if (session->mode != SUBMIT_DRY && read_cluster(&self, err) < 0)
        return -1;

    struct plan *plan = build_plan(&self);

    if (session->mode != SUBMIT_DRY && survey(&self, plan, err) < 0)
        return -1;
    tell_limits(&self);
    if (session->mode != SUBMIT_REAL)
        return 0;
    if ((reaches_beyond_cluster(plan) &&
         plan_confirm(plan, session->site.report, session->target->name, err) < 0) ||
        (self.creation && self.creation->action && create_first(&self, plan, err) < 0))
        return -1;
    return plan_apply(plan, &session->site, err);
}
