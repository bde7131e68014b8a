/*
 * The one installer of other projects' controllers. Their manifests are fetched at a pinned
 * version and applied on the server; nothing that another manager owns is overwritten.
 */
#pragma once

#include "base/report.h"
#include "client/kube/kube.h"

struct addon {
    const char *name; /* in a mirror, the manifest is NAME/VERSION/FILE */
    const char *version;
    const char *url; /* whose last part is FILE */
};

extern const struct addon addon_jobset;

/* Where the manifest comes from: under $MUSTER_ADDON_MIRROR, a directory or URL, if that is set. */
const char *addon_source(struct arena *arena, const struct addon *addon);

/* Reads the objects in a manifest, from a file or a URL. */
json_t *addon_read(struct arena *arena, const char *source, struct err *err);

/* Applies the objects and waits until their CRDs and Deployments are ready. */
int addon_apply(struct kube *kube, const json_t *objects, struct report *report, struct err *err);
