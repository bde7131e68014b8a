/* Finding a GKE cluster, and a way to its Kubernetes API server. */
#pragma once

#include "client/google/call.h"

#define GKE_SCHEME "gke://"

/* Of the name of a cluster or a node pool. */
#define GKE_NAME_MAX 40

struct gke_name {
    const char *project, *location, *cluster;
};

/* These become parts of URLs. `part` is "project", "location" or "cluster". */
int gke_check_part(const char *part, const char *text, struct err *err);

/* Reads and checks PROJECT/LOCATION/CLUSTER. */
int gke_name_parse(struct arena *arena, const char *text, struct gke_name *name, struct err *err);

/* gke://PROJECT/LOCATION/CLUSTER. */
char *gke_name_format(struct arena *arena, const struct gke_name *name);

/* The region of a zone, or `location` if it is none. */
const char *gke_region_of(struct arena *arena, const char *location);

/* projects/P/locations/L/clusters/NAME, and the reverse for an id that is known to be whole. */
char *gke_id(struct arena *arena, const struct gke_name *name);
struct gke_name gke_name_of_id(struct arena *arena, const char *id);

/* The address in the GKE API of the cluster, and of the list of all of a project's clusters. */
char *gke_url(struct arena *arena, const struct gke_name *name);
char *gke_list_url(struct arena *arena, const char *project);

/* Reads the cluster. One that is not in its zone is looked for in the region, and `name` mended. */
json_t *gke_get(struct arena *arena, struct google *google, struct gke_name *name, struct err *err);

/* The API server takes `google->auth` at either of its endpoints. */
struct gke_endpoint {
    const char *url; /* with no slash at its end */
    struct http_route route;
};

struct gke_cluster {
    struct gke_name name;
    json_t *resource; /* as gke_get() gives it */
    struct gke_endpoint endpoint;
};

/*
 * gke_get(), and an endpoint that answers: by IP address, or else by DNS name. The one that worked
 * last time is tried while the cluster is read, so all this usually takes one round trip.
 */
int gke_connect(struct arena *arena, struct google *google, const struct gke_name *name,
                struct gke_cluster *cluster, struct err *err);
