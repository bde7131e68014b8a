/* What there is to see of clusters and reservations, in the form that --json prints. */
#pragma once

#include "infra/plan.h"
#include "model/capacity.h"

/* The project's clusters; if the site has a location, those in its region. */
json_t *cluster_list(struct site *site, struct err *err);

/* As in the list, with `pools` and the totals. What only the API server knows may be null. */
json_t *cluster_describe(struct site *site, struct err *err);

/* A kubeconfig whose user runs the words of `plugin` for a token. */
json_t *cluster_kubeconfig(struct site *site, const char *const *plugin, struct err *err);

/* The ExecCredential that such a plug-in prints. */
json_t *cluster_credential(struct google *google, struct arena *arena, struct err *err);

/* The project's reservations with their blocks, or just `only`, with its sub-blocks too. */
json_t *reservations_list(struct site *site, const struct reservation *only, struct err *err);
