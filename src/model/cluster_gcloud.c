#include "model/cluster_gcloud.h"

#include "base/opt.h"
#include "base/text.h"
#include "model/names.h"

#include <arpa/inet.h>
#include <string.h>

#define BOTH (GCLOUD_CLUSTER | GCLOUD_POOL)
#define IP_ENDPOINT "controlPlaneEndpointsConfig.ipEndpointsConfig."
#define GIB_PER_TIB 1024

/* One flag as it was given. */
struct word {
    struct arena *arena;
    const struct gcloud_flag *flag;
    const char *text;
    const json_t *earlier; /* what its field holds so far */
};

/* Returns a value that the word's arena owns. */
typedef json_t *value_reader(const struct word *word, struct err *err);

struct gcloud_flag {
    const char *name;
    const char *field;
    value_reader *read; /* NULL for a switch, whose field gets true, or after "no-", false */
    const char *const *choices;
    enum gcloud_command commands; /* of a flag about nodes, those that take it */
    const char *constant;         /* what a switch gives in place of true */
    bool needed;                  /* a switch that muster relies on, so it has no "no-" form */
};

static json_t *own_text(const struct word *word, const char *text)
{
    return json_own(word->arena, json_string(text));
}

static json_t *read_text(const struct word *word, struct err *err)
{
    (void)err;
    return own_text(word, word->text);
}

/* gcloud takes "optimize-utilization" for OPTIMIZE_UTILIZATION. */
static json_t *read_choice(const struct word *word, struct err *err)
{
    const char *spelt = text_swap(word->arena, word->text, '-', '_');
    struct opt row = {.kind = OPT_STRING, .choices = word->flag->choices};
    const char *choice;

    if (opt_store(word->arena, &row, spelt, &choice, err) < 0)
        return NULL;
    return own_text(word, text_is(choice, "NONE") ? "UNSPECIFIED" : choice);
}

static json_t *read_number(const struct word *word, struct err *err)
{
    int number;

    if (opt_store(word->arena, &(struct opt){.kind = OPT_INT}, word->text, &number, err) < 0)
        return NULL;
    return json_own(word->arena, json_integer(number));
}

/* The API spells a 64-bit number as a string. */
static json_t *read_long_number(const struct word *word, struct err *err)
{
    const json_t *number = read_number(word, err);

    return number ? own_text(word, json_compact(word->arena, number)) : NULL;
}

static json_t *read_gib(const struct word *word, struct err *err)
{
    size_t digits = strspn(word->text, DIGITS);
    const char *unit = text_lower(word->arena, word->text + digits);
    int64_t number = text_int_or(arena_strndup(word->arena, word->text, digits), 0);
    bool tera = text_among(unit, WORDS("t", "tb", "tib"));

    number *= tera ? GIB_PER_TIB : 1;
    if (number && number <= INT32_MAX && (tera || text_among(unit, WORDS("", "g", "gb", "gib"))))
        return json_own(word->arena, json_integer(number));
    err_usage(err, "'%s' is not a size such as 100GB", word->text);
    return NULL;
}

int gcloud_check_range(const char *range, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    const char *bits, *address = text_cut(&arena, range, '/', &bits);
    int length = text_int_or(bits, -1);
    struct in_addr read;

    if (inet_pton(AF_INET, address, &read) != 1 || length < 0 || length > 32)
        return err_usage(err, "'%s' is not a range such as 192.0.2.0/24", range);
    if (length < 32 && ntohl(read.s_addr) << length)
        return err_usage(err, "'%s' has bits set beyond its first %d", range, length);
    return 0;
}

/* A size alone, as in /14, leaves the addresses to GKE. */
static json_t *read_range(const struct word *word, struct err *err)
{
    const char *range =
        *word->text == '/' ? arena_printf(word->arena, "0.0.0.0%s", word->text) : word->text;

    return gcloud_check_range(range, err) < 0 ? NULL : own_text(word, word->text);
}

static json_t *read_ranges(const struct word *word, struct err *err)
{
    struct strs ranges = strs_split(word->arena, word->text, ',');
    json_t *blocks = json_own(word->arena, json_array());

    vec_each (range, &ranges) {
        if (gcloud_check_range(*range, err) < 0)
            return NULL;
        json_array_append_new(blocks, json_make("{s:s}", "cidrBlock", *range));
    }
    return blocks;
}

static json_t *read_list(const struct word *word, struct err *err)
{
    struct strs items = strs_split(word->arena, word->text, ',');

    (void)err;
    return json_own(word->arena, json_from_strs(&items));
}

static json_t *read_map(const struct word *word, struct err *err)
{
    struct strs items = strs_split(word->arena, word->text, ',');
    json_t *map = json_own(word->arena, json_object());

    vec_each (item, &items) {
        const char *value, *key = text_cut(word->arena, *item, '=', &value);

        if (!value || !*key) {
            err_usage(err, "'%s' is not KEY=VALUE", *item);
            return NULL;
        }
        json_put_text(map, value, key);
    }
    return map;
}

static json_t *read_node_labels(const struct word *word, struct err *err)
{
    json_t *labels = read_map(word, err), *value;
    const char *key;

    json_object_foreach (labels, key, value) {
        if (label_check(key, json_string_value(value), err) < 0)
            return NULL;
    }
    return labels;
}

static json_t *read_taints(const struct word *word, struct err *err)
{
    static const char *const effects[][2] = {{"NoSchedule", "NO_SCHEDULE"},
                                             {"PreferNoSchedule", "PREFER_NO_SCHEDULE"},
                                             {"NoExecute", "NO_EXECUTE"}};
    json_t *given = read_map(word, err), *taints = json_own(word->arena, json_array()), *rest;
    const char *key;

    json_object_foreach (given, key, rest) {
        const char *effect, *value = text_cut(word->arena, json_string_value(rest), ':', &effect);
        size_t i = 0;

        while (i < ARRAY_LEN(effects) && !text_is(effect, effects[i][0]))
            i++;
        if (i == ARRAY_LEN(effects)) {
            err_usage(err, "%s: needs :NoSchedule, :PreferNoSchedule or :NoExecute", key);
            return NULL;
        }
        if (label_check(key, value, err) < 0)
            return NULL;
        json_array_append_new(taints, json_make("{s:s, s:s, s:s}", "key", key, "value", value,
                                                "effect", effects[i][1]));
    }
    return given ? taints : NULL;
}

/* The flag may be repeated, and each time adds an interface. */
static json_t *read_interface(const struct word *word, struct err *err)
{
    json_t *interface = read_map(word, err);
    json_t *all =
        json_own(word->arena, word->earlier ? json_deep_copy(word->earlier) : json_array());

    if (!interface)
        return NULL;
    if (json_object_size(interface) != 2 || !json_at(interface, "network") ||
        !json_at(interface, "subnetwork")) {
        err_usage(err, "'%s' is not network=NAME,subnetwork=NAME", word->text);
        return NULL;
    }
    json_array_append(all, interface);
    return all;
}

bool gcloud_scopes_add(struct arena *arena, struct strs *scopes, const char *alias)
{
    static const char *const aliases[][2] = {
        {"gke-default", "devstorage.read_only logging.write monitoring "
                        "service.management.readonly servicecontrol trace.append"},
        {"default", "devstorage.read_only logging.write monitoring.write pubsub "
                    "service.management.readonly servicecontrol trace.append"},
        {"bigquery", "bigquery"},
        {"cloud-platform", "cloud-platform"},
        {"compute-ro", "compute.readonly"},
        {"compute-rw", "compute"},
        {"datastore", "datastore"},
        {"logging-write", "logging.write"},
        {"monitoring", "monitoring"},
        {"monitoring-read", "monitoring.read"},
        {"monitoring-write", "monitoring.write"},
        {"pubsub", "pubsub"},
        {"service-control", "servicecontrol"},
        {"service-management", "service.management.readonly"},
        {"sql-admin", "sqlservice.admin"},
        {"storage-full", "devstorage.full_control"},
        {"storage-ro", "devstorage.read_only"},
        {"storage-rw", "devstorage.read_write"},
        {"trace", "trace.append"},
        {"userinfo-email", "userinfo.email"},
    };

    for (size_t i = 0; i < ARRAY_LEN(aliases); i++) {
        if (!text_is(alias, aliases[i][0]))
            continue;

        struct strs names = strs_split(arena, aliases[i][1], ' ');

        vec_each (name, &names) {
            const char *scope = arena_printf(arena, SCOPE("%s"), *name);

            strs_add_once(arena, scopes, scope);
        }
        return true;
    }
    return false;
}

static json_t *read_scopes(const struct word *word, struct err *err)
{
    struct strs given = strs_split(word->arena, word->text, ','), scopes = {0};

    vec_each (scope, &given) {
        if (gcloud_scopes_add(word->arena, &scopes, *scope) || strs_has(&scopes, *scope))
            continue;
        if (!text_starts(*scope, "https://")) {
            err_usage(err, "'%s' is neither a URL nor an alias such as cloud-platform", *scope);
            return NULL;
        }
        vec_push(word->arena, &scopes, *scope);
    }
    strs_sort(&scopes);
    return json_own(word->arena, json_from_strs(&scopes));
}

/* As for gcloud, the first two are off unless they are listed. */
static json_t *read_addons(const struct word *word, struct err *err)
{
    static const struct {
        const char *name, *field;
        bool usual;
    } addons[] = {
        {"HttpLoadBalancing", "httpLoadBalancing", true},
        {"HorizontalPodAutoscaling", "horizontalPodAutoscaling", true},
        {"BackupRestore", "gkeBackupAgentConfig"},
        {"GcePersistentDiskCsiDriver", "gcePersistentDiskCsiDriverConfig"},
        {"GcpFilestoreCsiDriver", "gcpFilestoreCsiDriverConfig"},
        {"GcsFuseCsiDriver", "gcsFuseCsiDriverConfig"},
        {"HighScaleCheckpointing", "highScaleCheckpointingConfig"},
        {"LustreCsiDriver", "lustreCsiDriverConfig"},
        {"NodeLocalDNS", "dnsCacheConfig"},
        {"ParallelstoreCsiDriver", "parallelstoreCsiDriverConfig"},
        {"RayOperator", "rayOperatorConfig"},
    };
    struct strs given = strs_split(word->arena, word->text, ','), known = {0};
    json_t *config = json_own(word->arena, json_object());

    for (size_t i = 0; i < ARRAY_LEN(addons); i++) {
        bool listed = strs_has(&given, addons[i].name);

        vec_push(word->arena, &known, addons[i].name);
        if (addons[i].usual)
            json_put(config, json_boolean(!listed), addons[i].field, "disabled");
        else if (listed)
            json_put(config, json_true(), addons[i].field, "enabled");
    }
    vec_each (name, &given) {
        if (!strs_has(&known, *name)) {
            err_usage(err, "'%s' is not one of %s", *name, strs_join(word->arena, &known, ", "));
            return NULL;
        }
    }
    return config;
}

static const struct gcloud_flag cluster_flags[] = {
    {"addons", "addonsConfig", read_addons},
    {"autoscaling-profile", "autoscaling.autoscalingProfile", read_choice,
     WORDS("BALANCED", "OPTIMIZE_UTILIZATION")},
    {"cluster-ipv4-cidr", "ipAllocationPolicy.clusterIpv4CidrBlock", read_range},
    {"cluster-secondary-range-name", "ipAllocationPolicy.clusterSecondaryRangeName", read_text},
    {"cluster-version", "initialClusterVersion", read_text},
    {"default-max-pods-per-node", "defaultMaxPodsConstraint.maxPodsPerNode", read_long_number},
    {"enable-cost-allocation", "costManagementConfig.enabled"},
    {"enable-dataplane-v2", "networkConfig.datapathProvider", .constant = "ADVANCED_DATAPATH",
     .needed = true},
    {"enable-dns-access", "controlPlaneEndpointsConfig.dnsEndpointConfig.allowExternalTraffic"},
    {"enable-image-streaming", "nodePoolDefaults.nodeConfigDefaults.gcfsConfig.enabled"},
    {"enable-ip-alias", "ipAllocationPolicy.useIpAliases", .needed = true},
    {"enable-managed-prometheus", "monitoringConfig.managedPrometheusConfig.enabled"},
    {"enable-master-authorized-networks", IP_ENDPOINT "authorizedNetworksConfig.enabled"},
    {"enable-master-global-access", IP_ENDPOINT "globalAccess"},
    {"enable-multi-networking", "networkConfig.enableMultiNetworking", .needed = true},
    {"enable-private-nodes", "networkConfig.defaultEnablePrivateNodes"},
    {"enable-shielded-nodes", "shieldedNodes.enabled"},
    {"labels", "resourceLabels", read_map},
    {"master-authorized-networks", IP_ENDPOINT "authorizedNetworksConfig.cidrBlocks", read_ranges},
    {"master-ipv4-cidr", "privateClusterConfig.masterIpv4CidrBlock", read_range},
    {"network", "network", read_text},
    {"release-channel", "releaseChannel.channel", read_choice,
     WORDS("RAPID", "REGULAR", "STABLE", "EXTENDED", "NONE")},
    {"services-ipv4-cidr", "ipAllocationPolicy.servicesIpv4CidrBlock", read_range},
    {"services-secondary-range-name", "ipAllocationPolicy.servicesSecondaryRangeName", read_text},
    {"subnetwork", "subnetwork", read_text},
    {"workload-pool", "workloadIdentityConfig.workloadPool", read_text},
    {0},
};

static const struct gcloud_flag node_flags[] = {
    {"additional-node-network", "networkConfig.additionalNodeNetworkConfigs", read_interface,
     .commands = GCLOUD_POOL},
    {"boot-disk-kms-key", "config.bootDiskKmsKey", read_text, .commands = BOTH},
    {"disk-size", "config.diskSizeGb", read_gib, .commands = BOTH},
    {"disk-type", "config.diskType", read_text, .commands = BOTH},
    {"enable-autorepair", "management.autoRepair", .commands = BOTH},
    {"enable-autoupgrade", "management.autoUpgrade", .commands = BOTH},
    {"enable-gvnic", "config.gvnic.enabled", .commands = BOTH},
    {"enable-image-streaming", "config.gcfsConfig.enabled", .commands = GCLOUD_POOL},
    {"enable-private-nodes", "networkConfig.enablePrivateNodes", .commands = GCLOUD_POOL},
    {"image-type", "config.imageType", read_text, .commands = BOTH},
    {"labels", "config.resourceLabels", read_map, .commands = BOTH},
    {"max-pods-per-node", "maxPodsConstraint.maxPodsPerNode", read_long_number, .commands = BOTH},
    {"max-surge-upgrade", "upgradeSettings.maxSurge", read_number, .commands = BOTH},
    {"max-unavailable-upgrade", "upgradeSettings.maxUnavailable", read_number, .commands = BOTH},
    {"metadata", "config.metadata", read_map, .commands = BOTH},
    {"node-labels", "config.labels", read_node_labels, .commands = BOTH},
    {"node-taints", "config.taints", read_taints, .commands = BOTH},
    {"node-version", "version", read_text, .commands = BOTH},
    {"placement-policy", "placementPolicy.policyName", read_text, .commands = GCLOUD_POOL},
    {"placement-type", "placementPolicy.type", read_choice, WORDS("COMPACT"), GCLOUD_POOL},
    {"scopes", "config.oauthScopes", read_scopes, .commands = BOTH},
    {"service-account", "config.serviceAccount", read_text, .commands = BOTH},
    {"shielded-integrity-monitoring", "config.shieldedInstanceConfig.enableIntegrityMonitoring",
     .commands = BOTH},
    {"shielded-secure-boot", "config.shieldedInstanceConfig.enableSecureBoot", .commands = BOTH},
    {"tags", "config.tags", read_list, .commands = BOTH},
    {"workload-metadata", "config.workloadMetadataConfig.mode", read_choice,
     WORDS("GCE_METADATA", "GKE_METADATA"), BOTH},
    {0},
};

/* Those that would change what the plan counts on, and the flag that does that. */
static const char *const replaced[][2] = {
    {"accelerator", "device-type"},
    {"enable-private-endpoint", "enable-private-endpoint"},
    {"flex-start", "flex"},
    {"host-maintenance-interval", "host-maintenance-interval"},
    {"location", "zone"},
    {"machine-type", "device-type or --default-pool-cpu-machine-type"},
    {"node-locations", "zone"},
    {"num-nodes", "num-nodes or --default-pool-cpu-num-nodes"},
    {"project", "project"},
    {"region", "zone"},
    {"reservation", "reservation"},
    {"reservation-affinity", "reservation"},
    {"spot", "spot"},
    {"tpu-topology", "tpu-type"},
    {"zone", "zone"},
};

struct reader {
    struct arena *arena;
    enum gcloud_command command;
    struct gcloud_fields *fields;
    const char *const *next; /* the words that are left */
};

static const struct gcloud_flag *find(const struct gcloud_flag *flag, const char *name,
                                      enum gcloud_command command)
{
    for (; flag->name; flag++) {
        if ((flag->commands ? flag->commands : GCLOUD_CLUSTER) & command &&
            (text_is(name, flag->name) ||
             (!flag->read && !flag->needed && text_is(text_after(name, "no-"), flag->name))))
            return flag;
    }
    return NULL;
}

static int refuse(const struct reader *self, const char *name, struct err *err)
{
    enum gcloud_command other = self->command ^ BOTH;

    err_usage(err, "muster has no translation for this flag of gcloud");
    for (size_t i = 0; i < ARRAY_LEN(replaced); i++) {
        if (text_is(name, replaced[i][0]))
            return err_hint(err, "use the command's own --%s", replaced[i][1]);
    }
    if (find(cluster_flags, name, other) || find(node_flags, name, other))
        return err_hint(err, "it belongs in --custom-%s-arguments",
                        other == GCLOUD_POOL ? "nodepool" : "cluster");
    return err_hint(err, "leave it out and set it afterwards with gcloud, or make the cluster with "
                         "gcloud and run 'cluster adapt'");
}

static int store(struct arena *arena, const struct gcloud_flag *flag, const char *name,
                 const char *text, json_t *resource, struct err *err)
{
    const char *const *path = strs_split(arena, flag->field, '.').items;
    json_t *value = json_boolean(text_is(name, flag->name));

    if (flag->read)
        value = flag->read(&(struct word){arena, flag, text, json_find(resource, path)}, err);
    else if (flag->constant)
        value = json_own(arena, json_string(flag->constant));
    if (!value)
        return -1;
    json_store(resource, json_incref(value), path);
    return 0;
}

/* `text` is what followed "=", or NULL. */
static int read_flag(struct reader *self, const char *name, const char *text, struct err *err)
{
    const struct gcloud_flag *of_cluster = find(cluster_flags, name, self->command),
                             *of_nodes = find(node_flags, name, self->command),
                             *flag = of_cluster ? of_cluster : of_nodes;

    if (text_is(name, "quiet"))
        return 0;
    if (!flag)
        return refuse(self, name, err);
    if (flag->read && !text && *self->next && !text_starts(*self->next, "--"))
        text = *self->next++;
    if (flag->read ? !text_or(text, NULL) : text != NULL)
        return err_usage(err, flag->read ? "needs a value" : "takes no value");
    if (of_cluster && store(self->arena, of_cluster, name, text, self->fields->cluster, err) < 0)
        return -1;
    return of_nodes ? store(self->arena, of_nodes, name, text, self->fields->pool, err) : 0;
}

int gcloud_fields_read(struct arena *arena, const char *text, enum gcloud_command command,
                       struct gcloud_fields *fields, struct err *err)
{
    struct strs words = {0}, trimmed = {0};

    if (!fields->cluster)
        *fields =
            (struct gcloud_fields){json_own(arena, json_object()), json_own(arena, json_object())};
    if (!text_shell_split(arena, text_or(text, ""), &words))
        return err_usage(err, "a quotation is not closed");

    /* A line that is continued with a backslash leaves its line break in a word. */
    vec_each (word, &words) {
        if (*text_trim(arena, *word))
            vec_push(arena, &trimmed, text_trim(arena, *word));
    }

    struct reader self = {arena, command, fields, trimmed.items};

    while (self.next && *self.next) {
        const char *word = *self.next++, *value, *name = text_after(word, "--");

        if (!name)
            return err_usage(err, "'%s' is neither a flag nor the value of one", word);
        name = text_cut(arena, name, '=', &value);
        if (read_flag(&self, name, value, err) < 0)
            return err_wrap(err, "--%s", name);
    }
    return 0;
}

void gcloud_fields_apply(json_t *resource, const json_t *fields)
{
    json_t *copy = json_deep_copy(fields);

    json_object_update_recursive(resource, copy);
    json_decref(copy);
}
