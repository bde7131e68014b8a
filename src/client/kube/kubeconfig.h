/* Finding a cluster and credentials for it, as kubectl does. The files are only ever read. */
#pragma once

#include "client/kube/kube.h"

struct kube_context {
    const char *name;      /* NULL for a pod's own service account */
    const char *namespace; /* NULL if it names none */

    /* Their entries, with the paths in them made absolute. */
    const json_t *cluster, *user;
};

/*
 * Merges the files in $KUBECONFIG, or reads ~/.kube/config, and picks the named context, or with
 * NULL the current one. Inside a pod that has neither, it gives the pod's service account.
 */
int kubeconfig_find(struct arena *arena, const char *name, struct kube_context *context,
                    struct err *err);

/* Fills in all of `kube` but its namespace. A credential plug-in runs only once it is needed. */
int kubeconfig_connect(struct arena *arena, const struct kube_context *context, struct kube *kube,
                       struct err *err);
