#include "infra/addon.h"

#include "base/fs.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/yaml.h"
#include "manifest/object.h"

#include <string.h>

#define JOBSET_VERSION "v0.10.1"

#define READY_TIMEOUT (5 * MINUTE)
#define READY_INTERVAL 200

const struct addon addon_jobset = {
    "jobset",
    JOBSET_VERSION,
    "https://github.com/kubernetes-sigs/jobset/releases/download/" JOBSET_VERSION "/manifests.yaml",
};

const char *addon_source(struct arena *arena, const struct addon *addon)
{
    const char *mirror = text_env("MUSTER_ADDON_MIRROR");

    if (!mirror)
        return addon->url;
    return path_join(
        arena, mirror,
        arena_printf(arena, "%s/%s%s", addon->name, addon->version, strrchr(addon->url, '/')));
}

static const char *read_source(struct arena *arena, const char *source, struct err *err)
{
    struct http_request request = {
        .url = source, .follow_redirects = true, .retries = 3, .max_size = FILE_SIZE_MAX};

    if (!strstr(source, "://"))
        return fs_read_text(arena, source, err);

    const struct http_call *call = http_send(arena, &request, err);

    if (call && http_ok(call))
        return buf_text(&call->body);
    if (call)
        http_refusal(call, NULL, err);
    err_wrap(err, "%s", source);
    err_hint(err,
             "without access to it, set MUSTER_ADDON_MIRROR to a directory or URL that has a copy");
    return NULL;
}

json_t *addon_read(struct arena *arena, const char *source, struct err *err)
{
    scoped(arena) struct arena scratch = {0};
    const char *text = read_source(&scratch, source, err);
    json_t *objects = text ? yaml_parse(arena, text, source, YAML_TYPED, err) : NULL;

    json_each (object, objects) {
        if (!json_text(object, "apiVersion") || !json_text(object, "kind") ||
            !*object_name(object)) {
            err_fail(err, "%s: document %zu is not a Kubernetes object", source, object_at + 1);
            return NULL;
        }
    }
    if (objects && !json_array_size(objects)) {
        err_fail(err, "%s: holds no Kubernetes objects", source);
        return NULL;
    }
    return objects;
}

/*
 * CRDs come late, because having one is what says that an add-on is installed: an install that
 * breaks off is then offered again.
 */
enum stage {
    NAMESPACES,
    BUILT_IN,
    DEFINITIONS,
    CUSTOM
};

static enum stage stage_of(const json_t *object, const json_t *objects)
{
    const char *kind = json_text(object, "kind");

    if (text_is(kind, "Namespace"))
        return NAMESPACES;
    if (text_is(kind, "CustomResourceDefinition"))
        return DEFINITIONS;
    json_each (other, objects) {
        if (text_is(json_text(other, "spec", "names", "kind"), kind))
            return CUSTOM;
    }
    return BUILT_IN;
}

struct installer {
    struct arena arena;
    struct kube *kube;
    json_t *discovered; /* each API version's resources */
};

static const char *path_of(struct installer *self, const json_t *object, struct err *err)
{
    struct arena *arena = &self->arena;
    const char *api = json_text(object, "apiVersion"), *kind = json_text(object, "kind");
    json_t *known = json_at(self->discovered, api);
    struct kube scope = {.namespace =
                             text_or(json_text(object, "metadata", "namespace"), "default")};

    if (!known) {
        const char *path = arena_printf(arena, "/%s/%s", strchr(api, '/') ? "apis" : "api", api);

        if (!(known = kube_call(arena, self->kube, "GET", path, NULL, err)))
            return NULL;
        json_object_set(self->discovered, api, known);
    }
    json_each (resource, json_at(known, "resources")) {
        struct kube_kind found = {api, text_or(json_text(resource, "name"), "/"),
                                  !json_flag(resource, "namespaced")};

        if (text_is(json_text(resource, "kind"), kind) && !strchr(found.plural, '/'))
            return kube_path(arena, &scope, &found, object_name(object));
    }
    err_fail(err, "the cluster has no such kind in %s", api);
    return NULL;
}

static int blame(const json_t *object, struct err *err)
{
    return err_wrap(err, "%s %s", json_text(object, "kind"), object_name(object));
}

static int apply_stage(struct installer *self, const json_t *objects, enum stage stage,
                       struct err *err)
{
    struct arena *arena = &self->arena;
    struct http_call **calls = arena_array(arena, struct http_call *, json_array_size(objects));

    json_each (object, objects) {
        if (stage_of(object, objects) != stage)
            continue;

        const char *path = path_of(self, object, err);

        if (!path)
            return blame(object, err);
        calls[object_at] = kube_start(arena, self->kube, "APPLY",
                                      kube_query(arena, path, "fieldManager", "muster"), object);
    }
    json_each (object, objects) {
        if (calls[object_at] && !kube_wait(arena, calls[object_at], err))
            return blame(object, err);
    }
    return 0;
}

static int await_condition(struct installer *self, const json_t *object, const char *condition,
                           struct err *err)
{
    const char *path = path_of(self, object, err);
    int64_t began = clock_steady();

    while (path && clock_steady() - began < READY_TIMEOUT) {
        scoped(arena) struct arena arena = {0};
        const json_t *live = kube_call(&arena, self->kube, "GET", path, NULL, err);

        if (object_condition(live, condition))
            return 0;
        if (!live || loop_sleep(READY_INTERVAL + (clock_steady() - began) / 20, err) < 0)
            return -1;
    }
    return path ? err_fail(err, "not %s after %d minutes", condition, (int)(READY_TIMEOUT / MINUTE))
                : -1;
}

static int await_all(struct installer *self, const json_t *objects, const char *kind,
                     const char *condition, struct err *err)
{
    json_each (object, objects) {
        if (text_is(json_text(object, "kind"), kind) &&
            await_condition(self, object, condition, err) < 0)
            return blame(object, err);
    }
    return 0;
}

static void installer_release(struct installer *self)
{
    arena_release(&self->arena);
}

int addon_apply(struct kube *kube, const json_t *objects, struct report *report, struct err *err)
{
    scoped(installer) struct installer self = {.kube = kube};

    self.discovered = json_own(&self.arena, json_object());
    for (enum stage stage = NAMESPACES; stage < CUSTOM; stage++) {
        if (apply_stage(&self, objects, stage, err) < 0)
            return -1;
    }
    if (json_where(objects, "kind", "Deployment"))
        report_notice(report, "Waiting for the controller to start");
    if (await_all(&self, objects, "CustomResourceDefinition", "Established", err) < 0 ||
        await_all(&self, objects, "Deployment", "Available", err) < 0)
        return -1;
    return apply_stage(&self, objects, CUSTOM, err);
}
