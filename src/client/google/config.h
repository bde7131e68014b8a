/* gcloud's settings, which muster reads and never writes. */
#pragma once

#include "base/http.h"
#include "base/json.h"

struct gcloud_config {
    const char *dir;
    json_t *properties;      /* of the active configuration, by "section/name" */
    struct http_route route; /* the proxy and the trusted roots that they ask for */
};

/* Having no configuration is no error. */
int gcloud_config_load(struct arena *arena, struct gcloud_config *config, struct err *err);

/* A property such as "core/project": $CLOUDSDK_CORE_PROJECT, else the file's, else NULL. */
const char *gcloud_property(const struct gcloud_config *config, const char *name);

/* The address of a path in an API, as in google_url(arena, "tpu", "v2/projects/%s", project). */
char *google_url(struct arena *arena, const char *api, const char *format, ...) PRINTF_LIKE(3, 4);

/* The API that a URL belongs to, such as "tpu", or NULL if it is not one of Google's. */
const char *google_url_api(struct arena *arena, const char *url);

/* What follows `collection` in a URL or a name: "p" for "projects" in ".../projects/p/zones". */
char *google_name_part(struct arena *arena, const char *name, const char *collection);

/* Where to send a request for `url`, given the endpoint overrides and the universe domain. */
const char *gcloud_endpoint(struct arena *arena, const struct gcloud_config *config,
                            const char *url);
