#include "client/google/gke.h"

#include "base/cache.h"
#include "base/crypto.h"
#include "base/loop.h"
#include "base/text.h"

#include <string.h>

#define SHELF "gke-endpoints"
#define NAME_CHARS LOWER DIGITS "-"
#define SUGGESTIONS_MAX 8

/* Authorized networks drop packets, so the other endpoint is tried long before a time-out. */
#define HEAD_START SECOND

struct candidate {
    struct gke_endpoint endpoint;
    struct http_call *probe;
};

int gke_check_part(const char *part, const char *text, struct err *err)
{
    /* Older projects belong to a domain: example.com:name. */
    bool of_domain = text_is(part, "project") && strchr(text, ':');

    if (text_made_of(text, of_domain ? NAME_CHARS ".:" : NAME_CHARS) && !strchr("-.:", *text))
        return 0;
    return err_usage(err, "'%s' is no %s: expected lower-case letters, digits and inner hyphens",
                     text, part);
}

int gke_name_parse(struct arena *arena, const char *text, struct gke_name *name, struct err *err)
{
    struct strs parts = strs_split(arena, text, '/');

    if (parts.len != 3)
        return err_usage(err, "expected " GKE_SCHEME "PROJECT/LOCATION/CLUSTER");
    *name = (struct gke_name){parts.items[0], parts.items[1], parts.items[2]};
    if (gke_check_part("project", name->project, err) < 0 ||
        gke_check_part("location", name->location, err) < 0)
        return -1;
    return gke_check_part("cluster", name->cluster, err);
}

char *gke_name_format(struct arena *arena, const struct gke_name *name)
{
    return arena_printf(arena, GKE_SCHEME "%s/%s/%s", name->project, name->location, name->cluster);
}

const char *gke_region_of(struct arena *arena, const char *location)
{
    const char *first = strchr(location, '-'), *last = strrchr(location, '-');

    return first == last ? location : arena_strndup(arena, location, (size_t)(last - location));
}

char *gke_url(struct arena *arena, const struct gke_name *name)
{
    return google_url(arena, "container", "v1/projects/%s/locations/%s/clusters/%s", name->project,
                      name->location, name->cluster);
}

static void explain_missing(struct google *google, const struct gke_name *name, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    scoped(err) struct err ignored = {0};
    const char *url =
        google_url(&arena, "container", "v1/projects/%s/locations/-/clusters", name->project);
    const json_t *list = google_get(&arena, google, url, &ignored);
    struct strs all = {0}, namesakes = {0};

    json_each (cluster, json_at(list, "clusters")) {
        struct gke_name other = {name->project, text_or(json_text(cluster, "location"), "?"),
                                 text_or(json_text(cluster, "name"), "?")};

        if (text_is(other.cluster, name->cluster))
            vec_push(&arena, &namesakes, gke_name_format(&arena, &other));
        else if (all.len < SUGGESTIONS_MAX)
            vec_push(&arena, &all, gke_name_format(&arena, &other));
    }
    err_set(err, ERR_NOT_FOUND, "no such cluster");
    if (namesakes.len || all.len)
        err_hint(err, "the project has %s",
                 strs_join(&arena, namesakes.len ? &namesakes : &all, ", "));
    else if (list)
        err_hint(err, "project %s has no clusters", name->project);
}

static struct google_call *start_get(struct arena *arena, struct google *google,
                                     const struct gke_name *name)
{
    return google_start(arena, google, &(struct google_request){.url = gke_url(arena, name)});
}

json_t *gke_get(struct arena *arena, struct google *google, struct gke_name *name, struct err *err)
{
    scoped(arena) struct arena calls = {0};
    struct gke_name wider = {name->project, gke_region_of(arena, name->location), name->cluster};
    struct google_call *exact = start_get(&calls, google, name);
    struct google_call *regional =
        text_is(wider.location, name->location) ? NULL : start_get(&calls, google, &wider);
    json_t *cluster = google_wait(exact, err);

    if (!cluster && regional && err_catch(err, ERR_NOT_FOUND) &&
        (cluster = google_wait(regional, err)))
        *name = wider;
    if (cluster)
        return json_keep(arena, cluster);
    if (err->kind == ERR_NOT_FOUND)
        explain_missing(google, name, err);
    err_wrap(err, "%s", gke_name_format(&calls, name));
    return NULL;
}

/* An IP endpoint has the cluster's own authority; a DNS endpoint has a public certificate. */
static struct candidate *candidate_at(struct arena *arena, const struct google *google,
                                      const char *url, const char *ca_pem)
{
    struct candidate *candidate = arena_new(arena, struct candidate);
    struct gke_endpoint *endpoint = &candidate->endpoint;

    *endpoint = (struct gke_endpoint){url, google->config.route};
    if (ca_pem) {
        endpoint->route.ca_file = NULL;
        endpoint->route.ca_pem = ca_pem;
    }
    endpoint->route.advice =
        ca_pem ? "add this machine to the cluster's authorized networks, or turn on "
                 "its DNS endpoint: gcloud container clusters update "
                 "--enable-dns-access"
               : "the cluster's DNS endpoint needs the permission "
                 "container.clusters.connect, and a route to gke.goog";
    return candidate;
}

/* Fills in at most two, the preferred one first. */
static size_t list_candidates(struct arena *arena, const struct google *google,
                              const json_t *cluster, struct candidate **candidates)
{
    const json_t *config = json_at(cluster, "controlPlaneEndpointsConfig");
    const char *address = text_or(json_text(cluster, "endpoint"), NULL);
    const char *name = text_or(json_text(config, "dnsEndpointConfig", "endpoint"), NULL);
    const char *authority = json_text(cluster, "masterAuth", "clusterCaCertificate");
    const char *ca_pem = authority ? base64_decode(arena, authority, NULL) : NULL;
    size_t count = 0;

    if (address && ca_pem && !text_is(address, name) &&
        !json_is_false(json_at(config, "ipEndpointsConfig", "enabled"))) {
        bool is_v6 = strchr(address, ':') != strrchr(address, ':');
        const char *url = arena_printf(arena, is_v6 ? "https://[%s]" : "https://%s", address);

        candidates[count++] = candidate_at(arena, google, url, ca_pem);
    }
    if (name && json_flag(config, "dnsEndpointConfig", "allowExternalTraffic"))
        candidates[count++] =
            candidate_at(arena, google, arena_printf(arena, "https://%s", name), NULL);
    return count;
}

/* Anyone who is signed in may read this. It also opens the connection that later requests use. */
static void start_probe(struct arena *arena, struct google *google, struct candidate *candidate)
{
    struct http_request request = {
        .url = arena_printf(arena, "%s/version", candidate->endpoint.url),
        .route = &candidate->endpoint.route,
        .auth = &google->auth,
    };

    if (!candidate->probe)
        candidate->probe = http_start(arena, &request);
}

/* At the IP endpoint any answer is the API server's, but Google's front end refuses by itself. */
static bool answers(const struct candidate *candidate)
{
    const struct http_call *probe = candidate->probe;

    return probe && probe->done && !probe->error.kind &&
           (candidate->endpoint.route.ca_pem || http_ok(probe));
}

static const char *complaint_of(struct arena *arena, const struct candidate *candidate)
{
    scoped(err) struct err err = {0};

    if (candidate->probe->error.kind)
        return candidate->probe->error.message;
    http_refusal(candidate->probe, NULL, &err);
    return arena_strdup(arena, err.message);
}

static struct candidate *race(struct arena *probes, struct google *google, struct candidate **pair,
                              struct err *err)
{
    int64_t second_at = clock_steady() + HEAD_START;

    start_probe(probes, google, pair[0]);
    while (!answers(pair[0]) && !answers(pair[1])) {
        if (pair[0]->probe->done || clock_steady() >= second_at)
            start_probe(probes, google, pair[1]);
        if (pair[0]->probe->done && pair[1]->probe->done) {
            const struct candidate *by_name = pair[pair[0]->endpoint.route.ca_pem != NULL];

            err_set(err, ERR_UNAVAILABLE, "neither endpoint answers: %s; %s",
                    complaint_of(probes, pair[0]), complaint_of(probes, pair[1]));
            err_hint(err, "check the cluster's authorized networks; %s",
                     by_name->endpoint.route.advice);
            return NULL;
        }
        if (loop_wait(pair[1]->probe ? NEVER : second_at, err) < 0)
            return NULL;
    }
    return pair[!answers(pair[0])];
}

static struct candidate *recall(struct arena *arena, const struct google *google, const char *key)
{
    const json_t *saved = cache_get_json(arena, SHELF, key);
    const char *url = json_text(saved, "url");

    return url ? candidate_at(arena, google, url, json_text(saved, "ca")) : NULL;
}

static void remember(struct arena *arena, const char *key, const struct gke_endpoint *endpoint)
{
    json_t *saved = json_own(arena, json_object());

    json_put_text(saved, endpoint->url, "url");
    json_put_text(saved, endpoint->route.ca_pem, "ca");
    cache_put_json(SHELF, key, saved);
}

/* Puts the recalled endpoint, with its probe, first, if the cluster still has it. */
static void prefer(struct candidate **pair, struct candidate *recalled)
{
    for (size_t i = 0; recalled && i < 2; i++) {
        const struct gke_endpoint *now = &pair[i]->endpoint, *then = &recalled->endpoint;

        if (text_is(now->url, then->url) &&
            text_is(text_or(now->route.ca_pem, ""), text_or(then->route.ca_pem, ""))) {
            pair[1] = pair[1 - i];
            pair[0] = recalled;
            return;
        }
    }
}

static int refuse_unreachable(const json_t *cluster, struct err *err)
{
    const char *status = text_or(json_text(cluster, "status"), "of unknown status");

    err_set(err, ERR_UNAVAILABLE, "the cluster is %s, and has no endpoint that is open", status);
    return err_hint(err, text_is(status, "PROVISIONING")
                             ? "wait until it has been created"
                             : "gcloud container clusters update --enable-dns-access opens one");
}

int gke_connect(struct arena *arena, struct google *google, const struct gke_name *name,
                struct gke_cluster *cluster, struct err *err)
{
    scoped(arena) struct arena probes = {0};
    const char *key = gcloud_endpoint(arena, &google->config, gke_url(arena, name));
    struct candidate *recalled = recall(arena, google, key), *candidates[2], *chosen = NULL;

    if (recalled)
        start_probe(&probes, google, recalled);
    *cluster = (struct gke_cluster){*name};
    cluster->resource = gke_get(arena, google, &cluster->name, err);
    if (!cluster->resource) {
        if (err->kind == ERR_NOT_FOUND)
            cache_drop(SHELF, key);
        return -1;
    }

    size_t count = list_candidates(arena, google, cluster->resource, candidates);

    if (count == 0) {
        refuse_unreachable(cluster->resource, err);
    } else if (count == 1) {
        chosen = candidates[0];
    } else {
        prefer(candidates, recalled);
        chosen = race(&probes, google, candidates, err);
    }
    if (!chosen)
        return err_wrap(err, "%s", gke_name_format(arena, &cluster->name));
    if (count == 1 && recalled)
        cache_drop(SHELF, key);
    else if (count == 2 && chosen != recalled)
        remember(arena, key, &chosen->endpoint);
    cluster->endpoint = chosen->endpoint;
    return 0;
}
