#include "infra/blueprint/state.h"

#include "base/crypto.h"
#include "base/fs.h"
#include "base/loop.h"
#include "base/proc.h"
#include "base/text.h"
#include "infra/blueprint/folder.h"
#include "infra/blueprint/module.h"
#include "infra/kind_storage.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define STATE_VERSION 1

const struct kind *state_kind(const json_t *entry)
{
    static const struct kind *const kinds[] = {
        &kind_network, &kind_subnet,  &kind_firewall,  &kind_router, &kind_address,
        &kind_policy,  &kind_cluster, &kind_pool,      &kind_object, &kind_account,
        &kind_grant,   &kind_bucket,  &kind_filestore,
    };

    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (text_is(json_text(entry, "kind"), kinds[i]->noun))
            return kinds[i];
    }
    return NULL;
}

json_t *state_entry(struct arena *arena, const struct wanted *wanted)
{
    const struct step *step = wanted->step;

    return json_own(arena, json_make("{s:s, s:s, s:s*, s:s*}", "kind", step->kind->noun, "url",
                                     step->url, "cluster", wanted->cluster, "member",
                                     step->kind->part ? json_text(step->body, "member") : NULL));
}

static bool same_text(const json_t *a, const json_t *b, const char *key)
{
    return text_is(text_or(json_text(a, key), ""), text_or(json_text(b, key), ""));
}

json_t *state_find(const struct group_state *state, const json_t *entry)
{
    json_each (each, state->resources) {
        if (same_text(each, entry, "url") && same_text(each, entry, "cluster") &&
            same_text(each, entry, "member"))
            return each;
    }
    return NULL;
}

json_t *state_add(struct group_state *state, json_t *entry)
{
    json_t *found = state_find(state, entry);

    if (!found)
        json_array_append(state->resources, entry);
    return found ? found : entry;
}

int state_refuse_unlisted(const struct step *step, struct err *err)
{
    err_set(err, ERR_CONFLICT, "%s: belongs to a deployment of this name whose state is elsewhere",
            step->id);
    return err_hint(err, "use that deployment's folder or backend, or choose another "
                         "deployment_name; if it is yours and its state is lost, add --adopt");
}

static const char *local_path(const struct group_state *state)
{
    return arena_printf(state->blueprint->arena, "%s/%s/muster-state.json",
                        state->blueprint->folder, state->group->name);
}

/* Groups and deployments may share a prefix. */
static const char *object_name(const struct group_state *state, const char *ending)
{
    return arena_printf(state->blueprint->arena, "%s/muster.%s.%s.%s", state->group->prefix,
                        state->blueprint->deployment, state->group->name, ending);
}

static const char *object_place(const struct group_state *state, const char *name)
{
    return arena_printf(state->blueprint->arena, "gs://%s/%s", state->group->bucket, name);
}

static json_t *object_call(const struct group_state *state, const char *method, const char *name,
                           const char *query, struct err *err)
{
    struct arena *arena = state->blueprint->arena;
    const char *url = arena_printf(arena, "%s/o/%s%s", bucket_url(arena, state->group->bucket),
                                   text_url_encode(arena, name), query);
    json_t *reply = google_send(arena, state->google, &(struct google_request){method, url}, err);

    if (!reply)
        err_wrap(err, "%s", object_place(state, name));
    return reply;
}

static json_t *object_write(const struct group_state *state, const char *name, const char *query,
                            const json_t *content, struct err *err)
{
    struct arena *arena = state->blueprint->arena;
    const char *url =
        google_url(arena, "storage", "upload/storage/v1/b/%s/o?uploadType=media&name=%s%s",
                   state->group->bucket, text_url_encode(arena, name), query);
    json_t *reply =
        google_send(arena, state->google,
                    &(struct google_request){"POST", url, content, .idempotent = true}, err);

    if (!reply && err->kind == ERR_NOT_FOUND)
        err_hint(err, "the backend's bucket must exist; make it first");
    if (!reply)
        err_wrap(err, "%s", object_place(state, name));
    return reply;
}

/* This folder on this machine. Its own lock admits one run, so what that finds there is stale. */
static json_t *holder(struct arena *arena, const char *folder)
{
    size_t len = 0;
    scoped(err) struct err ignored = {0};
    const char *machine = fs_read(arena, AT_FDCWD, "/etc/machine-id", &len, &ignored);

    return json_own(arena,
                    json_make("{s:o, s:s, s:o}", "host", json_lossy(proc_host_name(arena)),
                              "machine", sha256_hex(arena, text_or(machine, ""), len), "folder",
                              json_lossy(path_clean(arena, path_absolute(arena, folder)))));
}

static int refuse_locked(const struct group_state *state, const char *name, const json_t *lock,
                         struct err *err)
{
    err_set(err, ERR_CONFLICT, "%s: %s has held the lock on %s since %s", object_place(state, name),
            text_or(json_text(lock, "user"), "someone"),
            text_or(json_text(lock, "holder", "host"), "another machine"),
            text_or(json_text(lock, "since"), "an unknown time"));
    return err_hint(err, "wait for that run; if it has died, add --break-lock");
}

static int take_lock(struct group_state *state, bool by_force, struct err *err)
{
    struct arena *arena = state->blueprint->arena;
    const char *name = object_name(state, "lock");
    json_t *us = holder(arena, state->blueprint->folder);
    const json_t *lock = json_own(
        arena, json_make("{s:i, s:O, s:o, s:s}", "version", STATE_VERSION, "holder", us, "user",
                         json_lossy(text_env("USER")), "since", clock_format(arena, clock_now())));
    const json_t *taken = object_write(state, name, "&ifGenerationMatch=0", lock, err);

    if (!taken && err_catch(err, ERR_CONFLICT)) {
        const json_t *about = object_call(state, "GET", name, "", err);
        const json_t *held = about ? object_call(state, "GET", name, "?alt=media", err) : NULL;

        if (!held)
            return -1;
        if (!by_force && !json_equal(json_at(held, "holder"), us))
            return refuse_locked(state, name, held, err);
        taken = object_write(state, name,
                             arena_printf(arena, "&ifGenerationMatch=%lld",
                                          (long long)json_int(about, 0, "generation")),
                             lock, err);
    }
    if (taken)
        state->lock_generation =
            arena_printf(arena, "%lld", (long long)json_int(taken, 0, "generation"));
    return taken ? 0 : -1;
}

void state_close(struct group_state *state, struct report *report)
{
    scoped(err) struct err err = {0};

    if (!state->lock_generation)
        return;
    loop_resume();
    if (!object_call(
            state, "DELETE", object_name(state, "lock"),
            arena_printf(state->blueprint->arena, "?ifGenerationMatch=%s", state->lock_generation),
            &err) &&
        err.kind != ERR_NOT_FOUND)
        report_warning(report, "cannot give up the lock: %s", err.message);
    state->lock_generation = NULL;
}

/* Takes in what was read from `where`, which is NULL if `err` says why. */
static int absorb(struct group_state *state, const json_t *stored, const char *where,
                  struct err *err)
{
    const char *owner = json_text(stored, "owner");

    if (!stored)
        return err_catch(err, ERR_NOT_FOUND) ? 0 : -1;
    if (json_check_version(stored, STATE_VERSION, err) < 0)
        return err_wrap(err, "%s", where);
    if (!owner || (state->owner && !text_is(owner, state->owner)))
        return err_fail(err, "%s: is not the state of this deployment", where);
    state->owner = owner;
    json_each (entry, json_at(stored, "resources")) {
        const struct kind *kind = state_kind(entry);
        const char *url = text_or(json_text(entry, "url"), "");
        bool has_cluster = check_cluster_id(text_or(json_text(entry, "cluster"), ""), err) == 0;

        /* The token must go to Google alone, whoever wrote this. */
        if (!kind ||
            (kind_is_in_cluster(kind) ? *url != '/' || !has_cluster
                                      : !google_url_api(state->blueprint->arena, url)) ||
            (kind->part && !json_text(entry, "member")))
            return err_fail(err, "%s: resource %zu is damaged", where, entry_at + 1);
        err_release(err);
        state_add(state, entry);
    }
    return 0;
}

int state_open(struct group_state *state, enum state_access access, struct err *err)
{
    struct arena *arena = state->blueprint->arena;

    state->resources = json_own(arena, json_array());
    if (access != STATE_READ && folder_lock(state->blueprint, err) < 0)
        return -1;

    /* With a backend too: the file is from before there was one, and moves there when saved. */
    if (absorb(state, fs_read_json(arena, AT_FDCWD, local_path(state), err), local_path(state),
               err) < 0)
        return -1;
    if (!state->group->bucket)
        return 0;
    state->misplaced = state->owner;

    const char *name = object_name(state, "json");
    const char *terraforms = arena_printf(arena, "%s/default.tfstate", state->group->prefix);
    const json_t *terraform = object_call(state, "GET", terraforms, "?alt=media", err);

    if ((!terraform && !err_catch(err, ERR_NOT_FOUND)) ||
        refuse_terraform(terraform, object_place(state, terraforms), err) < 0 ||
        (access != STATE_READ && take_lock(state, access == STATE_BREAK_LOCK, err) < 0))
        return -1;
    return absorb(state, object_call(state, "GET", name, "?alt=media", err),
                  object_place(state, name), err);
}

int state_save(struct group_state *state, struct err *err)
{
    const char *path = local_path(state);
    const json_t *stored = NULL;

    if (json_array_size(state->resources))
        stored = json_own(state->blueprint->arena,
                          json_make("{s:i, s:s, s:O}", "version", STATE_VERSION, "owner",
                                    state->owner, "resources", state->resources));
    if (!state->group->bucket && stored)
        return fs_write_json(AT_FDCWD, path, stored, FS_DURABLE, err);
    if (state->group->bucket) {
        const char *name = object_name(state, "json");

        if (stored ? !object_write(state, name, "", stored, err)
                   : !object_call(state, "DELETE", name, "", err) && !err_catch(err, ERR_NOT_FOUND))
            return -1;
    }
    state->misplaced = false;
    return unlink(path) == 0 || errno == ENOENT ? 0 : err_errno(err, "cannot remove '%s'", path);
}
