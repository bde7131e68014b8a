/* The addresses of Google's APIs, and the names of their resources. */
#pragma once

#include "client/google/config.h"

/* The address of a path in an API, as in google_url(arena, "tpu", "v2/projects/%s", project). */
char *google_url(struct arena *arena, const char *api, const char *format, ...) PRINTF_LIKE(3, 4);

/* The API that a URL belongs to, such as "tpu", or NULL if it is not one of Google's. */
const char *google_url_api(struct arena *arena, const char *url);

/* What follows `collection` in a URL or a name: "p" for "projects" in ".../projects/p/zones". */
char *google_name_part(struct arena *arena, const char *name, const char *collection);

/* The service account that a URL for impersonating one names, or NULL. `url` may be NULL. */
char *google_url_account(struct arena *arena, const char *url);

/* Where to send a request for `url`, given the endpoint overrides and the universe domain. */
const char *gcloud_endpoint(struct arena *arena, const struct gcloud_config *config,
                            const char *url);
