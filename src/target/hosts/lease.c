#include "target/hosts/lease.h"

#include "base/fs.h"
#include "base/loop.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define LEASE_VERSION 1
#define PAUSE_MIN 100
#define PAUSE_MAX (15 * SECOND)
#define ROUND_PAUSE_MAX (2 * MINUTE)

/* How long a request that got no reply may take to show up. */
#define UNSURE_PATIENCE (10 * SECOND)

int lease_open(struct host_site *site, const struct hosts_settings *settings, struct lease *lease,
               struct err *err)
{
    struct arena *arena = site->arena;

    *lease = (struct lease){site, settings};
    lease->path = site_shelf_path(arena, site, LEASE_FILE);
    lease->journal = fs_exists(lease->path)
                         ? fs_read_json(arena, AT_FDCWD, lease->path, err)
                         : json_own(arena, json_make("{s:i}", "version", LEASE_VERSION));
    if (!lease->journal || !site_google(site, err))
        return -1;
    return json_check_version(lease->journal, LEASE_VERSION, err) < 0
               ? err_wrap(err, "%s", lease->path)
               : 0;
}

static int save(const struct lease *lease, struct err *err)
{
    return fs_write_json(AT_FDCWD, lease->path, lease->journal, FS_PRIVATE | FS_DURABLE, err);
}

static struct strs zones_to_ask(struct arena *arena, const struct lease *lease)
{
    struct strs zones = lease->settings->zones;

    if (!zones.len)
        vec_push(arena, &zones, lease->site->home_zone);
    return zones;
}

/* Every zone in which the pod may be, the likeliest first. */
static struct strs zones_to_search(struct arena *arena, const struct lease *lease)
{
    struct strs all = {0}, zones = {0};

    strs_extend(arena, &all, WORDS(arena_strdup(arena, json_text(lease->journal, "zone"))));
    vec_push(arena, &all, lease->site->home_zone);
    strs_extend(arena, &all, lease->settings->zones.items);
    strs_extend(arena, &all, json_to_strs(arena, json_at(lease->journal, "zones")).items);
    vec_each (zone, &all) {
        if (!strs_has(&zones, *zone))
            vec_push(arena, &zones, *zone);
    }
    return zones;
}

struct find {
    struct tpu_name name;
    struct tpu_pod pod;
    enum tpu_phase phase;
    bool labelled, ours; /* ours: we asked for it, or the user named it */
};

struct finds {
    VEC_OF(struct find);
};

static int search(struct arena *arena, const struct lease *lease, struct finds *finds,
                  struct err *err)
{
    const struct host_site *site = lease->site;
    struct strs zones = zones_to_search(arena, lease);

    vec_each (zone, &zones) {
        struct find find = {{site->pod.project, *zone, site->pod.name}};

        if (tpu_find(arena, site->google, &find.name, &find.pod, err) < 0)
            return err_wrap(err, "%s", *zone);
        find.phase = tpu_phase(&find.pod);
        find.labelled = text_is(site_recovered_from(&find.pod), site->home_zone);
        find.ours = find.labelled || text_is(*zone, site->home_zone);
        if (find.phase != TPU_ABSENT)
            vec_push(arena, finds, find);
    }
    return 0;
}

/* The pod to go on with: the first that is not dead, or else the first. */
static const struct find *choose(const struct finds *finds)
{
    const struct find *chosen = NULL;

    vec_each (find, finds) {
        if (find->ours && (!chosen || (chosen->phase == TPU_DEAD && find->phase != TPU_DEAD)))
            chosen = find;
    }
    return chosen;
}

static struct tpu_order stored_order(const struct lease *lease)
{
    const json_t *order = json_at(lease->journal, "order");

    return (struct tpu_order){json_at(order, "node"), json_flag(order, "queued"),
                              json_flag(order, "spot"), json_text(order, "reservation")};
}

static int check_order_travels(const struct lease *lease, const struct tpu_order *order,
                               struct err *err)
{
    vec_each (zone, &lease->settings->zones) {
        if (!text_is(*zone, lease->site->home_zone) &&
            (json_array_size(json_at(order->node, "dataDisks")) ||
             (order->reservation && !text_ends(order->reservation, "-"))))
            return err_usage(err, "--zones: the pod has a disk or a reservation that %s lacks",
                             *zone);
    }
    return 0;
}

int lease_check(struct arena *arena, struct lease *lease, struct tpu_order *order,
                struct tpu_pod *pod, struct err *err)
{
    struct host_site *site = lease->site;
    struct finds finds = {0};

    if (search(arena, lease, &finds, err) < 0)
        return -1;

    const struct find *chosen = choose(&finds);
    enum tpu_phase phase = chosen ? chosen->phase : TPU_ABSENT;

    vec_each (find, &finds) {
        if (!find->ours)
            return err_fail(err, "--zones: %s has another pod called %s", find->name.zone,
                            site->pod.name);
        if (find != chosen && find->phase != TPU_DEAD) {
            err_fail(err, "%s: there is one in %s and one in %s", site->pod.name, chosen->name.zone,
                     find->name.zone);
            return err_hint(err, "delete the one that you do not want");
        }
    }
    *pod = chosen ? chosen->pod : (struct tpu_pod){0};
    *order = chosen ? tpu_order_like(arena, pod) : stored_order(lease);
    if (phase == TPU_STOPPED || !order->node ||
        (!lease->settings->recover && phase != TPU_READY && phase != TPU_COMING))
        return site_refuse(site, pod, err);
    if (tpu_request_size(pod->request) > 1)
        return err_fail(err, "%s: it is one of several slices of a request, which only go together",
                        site->pod.name);
    if (chosen)
        site->pod.zone = arena_strdup(site->arena, chosen->name.zone);
    return check_order_travels(lease, order, err);
}

int lease_lock(struct lease *lease, struct err *err)
{
    const struct host_site *site = lease->site;
    struct arena *arena = site->arena;
    struct strs zones = zones_to_search(arena, lease);

    vec_each (zone, &zones) {
        const char *path = path_xdg(
            arena, XDG_STATE,
            arena_printf(arena, "pods/%s/%s.%s.lock", site->pod.project, *zone, site->pod.name));
        int fd = fd_own(arena, open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));

        if (fd < 0)
            return err_errno(err, "%s", path);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
            return err_fail(err, "another job's supervisor looks after %s in %s", site->pod.name,
                            *zone);
    }
    return 0;
}

/* Before the pod can be deleted, since it is the only other place that says what it was like. */
static int remember(struct arena *arena, struct lease *lease, const struct find *chosen,
                    struct err *err)
{
    json_t *before = json_own(arena, json_deep_copy(lease->journal));
    struct tpu_order order = tpu_order_like(arena, &chosen->pod);

    if (!chosen->labelled || !json_at(lease->journal, "order"))
        json_put(lease->journal,
                 json_make("{s:O, s:b, s:b, s:s*}", "node", order.node, "queued", order.queued,
                           "spot", order.spot, "reservation", order.reservation),
                 "order");
    if (!chosen->labelled)
        json_object_del(lease->journal, "unused");
    json_put_text(lease->journal, chosen->name.zone, "zone");
    json_object_del(lease->journal, "unsure");
    return json_equal(before, lease->journal) ? 0 : save(lease, err);
}

static int discard(const struct lease *lease, const struct find *find, struct err *err)
{
    scoped(arena) struct arena arena = {0};

    report_notice(lease->site->report, "Deleting %s in %s, which is %s", find->name.name,
                  find->name.zone, tpu_explain(&arena, &find->pod));
    return tpu_delete(lease->site->google, &find->name, err);
}

/* One call of lease_obtain(). */
struct quest {
    struct lease *lease;
    size_t asks, refusals; /* the latter are those in a row that trying again cannot mend */
    int64_t since;         /* the last ask, or the start */
    bool waited;
    char told[64];
};

/* A subnetwork belongs to a region, and the same name is the best guess in another. */
static void localise_network(json_t *config)
{
    const char *slash = strrchr(text_or(json_text(config, "subnetwork"), ""), '/');

    if (slash)
        json_put(config, json_string(slash + 1), "subnetwork");
}

static struct tpu_order order_for(struct arena *arena, const struct lease *lease, const char *zone)
{
    struct tpu_order order = stored_order(lease);

    order.node = json_own(arena, json_deep_copy(order.node));
    json_put_text(order.node, lease->site->home_zone, "labels", RECOVERED_LABEL);
    if (text_is(zone, lease->site->home_zone))
        return order;
    order.reservation = order.reservation ? "-" : NULL;
    localise_network(json_at(order.node, "networkConfig"));
    json_each (config, json_at(order.node, "networkConfigs"))
        localise_network(config);
    return order;
}

static bool is_hopeless(const struct google_operation *operation)
{
    enum err_kind kind = operation->error.kind;

    return !operation->state && kind != ERR_UNAVAILABLE && kind != ERR_CONFLICT &&
           operation->fault != GOOGLE_STOCKOUT && operation->fault != GOOGLE_NO_QUOTA &&
           operation->fault != GOOGLE_SIGNED_OUT;
}

static int ask(struct arena *arena, struct quest *quest, struct err *err)
{
    struct lease *lease = quest->lease;
    struct host_site *site = lease->site;
    struct strs zones = zones_to_ask(arena, lease);
    struct strs asked = json_to_strs(arena, json_at(lease->journal, "zones"));
    struct tpu_name name = {site->pod.project, zones.items[quest->asks % zones.len],
                            site->pod.name};
    size_t rounds = quest->asks / zones.len;

    if (rounds && quest->asks % zones.len == 0 &&
        loop_sleep(MIN((SECOND / 4) << MIN(rounds, 10), ROUND_PAUSE_MAX), err) < 0)
        return -1;
    /* A request whose reply was lost may yet show up. In the same zone, a second is refused. */
    if (json_flag(lease->journal, "unsure"))
        name.zone = arena_strdup(arena, json_text(lease->journal, "zone"));
    if (!strs_has(&asked, name.zone))
        json_add(lease->journal, json_string(name.zone), "zones");
    json_put_text(lease->journal, name.zone, "zone");
    json_put(lease->journal, json_true(), "unsure");
    json_put(lease->journal, json_true(), "unused");
    if (save(lease, err) < 0)
        return -1;
    report_notice(site->report, "Asking for %s in %s", name.name, name.zone);

    struct tpu_order order = order_for(arena, lease, name.zone);
    struct google_request request = tpu_order_request(arena, &name, &order);
    struct google_operation *operation = google_operation_start(arena, site->google, &request);
    int result = google_operation_wait(operation, err);

    quest->asks++;
    quest->since = clock_steady();
    quest->waited = true;
    quest->refusals =
        result < 0 && operation->done && is_hopeless(operation) ? quest->refusals + 1 : 0;
    if (result == 0 || err->kind == ERR_INTERRUPTED)
        return result;
    if (operation->state || err->kind != ERR_UNAVAILABLE || operation->fault == GOOGLE_STOCKOUT) {
        json_object_del(lease->journal, "unsure");
        save(lease, err);
    }
    return err_wrap(err, "%s", name.zone);
}

static bool has_waited_enough(const struct quest *quest, const struct find *chosen)
{
    const struct hosts_settings *settings = quest->lease->settings;

    return settings->recover && settings->zones.len > 1 && !chosen->pod.node &&
           text_among(tpu_state(chosen->pod.request), WORDS("ACCEPTED", "WAITING_FOR_RESOURCES")) &&
           clock_steady() - quest->since >= settings->zone_timeout;
}

static int wait_for(struct arena *arena, struct quest *quest, const struct find *chosen,
                    struct err *err)
{
    const char *state = tpu_explain(arena, &chosen->pod);
    struct strs zones = zones_to_ask(arena, quest->lease);

    if (has_waited_enough(quest, chosen)) {
        quest->asks += text_is(zones.items[quest->asks % zones.len], chosen->name.zone);
        return discard(quest->lease, chosen, err);
    }
    if (strncmp(state, quest->told, sizeof quest->told - 1) != 0)
        report_notice(quest->lease->site->report, "Waiting for %s in %s, which is %s",
                      chosen->name.name, chosen->name.zone, state);
    snprintf(quest->told, sizeof quest->told, "%s", state);
    quest->waited = true;
    return loop_sleep(MIN(MAX((clock_steady() - quest->since) / 10, PAUSE_MIN), PAUSE_MAX), err);
}

/* Returns 1 once the site has a pod, 0 to be called again, or -1. Sets *final if that is for good.
 */
static int advance(struct quest *quest, bool *final, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    struct lease *lease = quest->lease;
    struct host_site *site = lease->site;
    struct finds finds = {0};

    if (search(&arena, lease, &finds, err) < 0)
        return -1;

    const struct find *chosen = choose(&finds);
    enum tpu_phase phase = chosen ? chosen->phase : TPU_ABSENT;

    if (chosen && remember(&arena, lease, chosen, err) < 0)
        return -1;
    if (phase != TPU_READY && phase != TPU_COMING &&
        (phase == TPU_STOPPED || !lease->settings->recover || !json_at(lease->journal, "order"))) {
        *final = true;
        return site_refuse(site, chosen ? &chosen->pod : &(struct tpu_pod){0}, err);
    }
    vec_each (find, &finds) {
        if ((find->ours && find->phase == TPU_DEAD) || (find->labelled && find != chosen))
            return discard(lease, find, err);
    }
    if (!chosen)
        return ask(&arena, quest, err);
    if (phase == TPU_COMING)
        return wait_for(&arena, quest, chosen, err);
    site->pod.zone = arena_strdup(site->arena, chosen->name.zone);
    if (site_enter(site, &chosen->pod, quest->waited, err) == 0)
        return 1;
    *final = err->kind == ERR_DENIED;
    return -1;
}

int lease_obtain(struct lease *lease, struct err *err)
{
    struct quest quest = {lease, .since = clock_steady()};
    int64_t pause = PAUSE_MIN;

    lease->site->node = NULL;
    lease->site->fleet = (struct fleet){0};
    for (;;) {
        bool final = false;
        int result = advance(&quest, &final, err);

        if (result > 0)
            return 0;
        if (result == 0) {
            pause = PAUSE_MIN;
            continue;
        }
        if (final || err->kind == ERR_INTERRUPTED ||
            quest.refusals >= MAX(lease->settings->zones.len, 1))
            return -1;
        report_warning(lease->site->report, "%s", err->message);
        err_release(err);
        if (loop_sleep(pause = MIN(2 * pause, PAUSE_MAX), err) < 0)
            return -1;
    }
}

int lease_use(struct lease *lease, struct err *err)
{
    return json_object_del(lease->journal, "unused") == 0 ? save(lease, err) : 0;
}

static int search_until_sure(struct arena *arena, const struct lease *lease, struct finds *finds,
                             struct err *err)
{
    int64_t due = clock_steady() + (json_flag(lease->journal, "unsure") ? UNSURE_PATIENCE : 0);

    for (int64_t pause = PAUSE_MIN;; pause *= 2) {
        finds->len = 0;
        if (search(arena, lease, finds, err) < 0)
            return -1;
        if (choose(finds) || clock_steady() >= due)
            return 0;
        if (loop_sleep(MIN(pause, due - clock_steady()), err) < 0)
            return -1;
    }
}

int lease_end(struct lease *lease, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    struct finds finds = {0};
    bool all = lease->settings->delete_after;

    if (!all && !json_flag(lease->journal, "unused"))
        return 0;
    if (search_until_sure(&arena, lease, &finds, err) < 0)
        return -1;

    const struct find *chosen = choose(&finds);

    vec_each (find, &finds) {
        if ((find->labelled || (all && find == chosen)) && discard(lease, find, err) < 0)
            return -1;
    }
    return 0;
}
