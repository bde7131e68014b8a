"""Whether a Workload fits a ClusterQueue, in which flavors, and if not, why."""

from collections import Counter

from standin.objects import KUEUE, amount, annotation, dig, name_of, quantity

# From the one that waiting is most likely to cure.
REASONS = ["WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor"]


class NoFit(Exception):
    def __init__(self, reason, *causes):
        super().__init__(*causes)
        self.reason = reason


def usage(workloads):
    """The quota that these hold, by (flavor, resource)."""
    total = Counter()
    for workload in workloads:
        for given in workload["status"]["admission"]["podSetAssignments"]:
            for resource, flavor in given.get("flavors", {}).items():
                total[flavor, resource] += amount(given["resourceUsage"][resource])
    return total


def flavor_quotas(queue):
    return [each for group in queue["spec"].get("resourceGroups", []) for each in group["flavors"]]


def assign(cluster, queue, workload, used):
    """Returns podSetAssignments that fit beside `used`, or raises NoFit."""
    taken = Counter()  # by the workload's earlier pod sets
    assignments = []
    for pod_set in workload["spec"]["podSets"]:
        try:
            assignments.append(_assign_pod_set(cluster, queue, pod_set, used, taken))
        except NoFit as why:
            causes = ", ".join(sorted(why.args))
            message = f"couldn't assign flavors to pod set {pod_set['name']}: {causes}"
            raise NoFit(why.reason, message) from None
    return assignments


def _assign_pod_set(cluster, queue, pod_set, used, taken):
    groups = queue["spec"].get("resourceGroups", [])
    covered = [resource for group in groups for resource in group["coveredResources"]]
    each = _pod_requests(pod_set["template"]["spec"])
    each["pods"] = int("pods" in covered)
    wanted = {resource: value * pod_set["count"] for resource, value in each.items() if value}
    for resource in sorted(wanted.keys() - covered):
        raise NoFit("NoMatchingFlavor", f"resource {resource} unavailable in ClusterQueue")
    flavors = {}
    for group in groups:
        if part := {key: wanted[key] for key in group["coveredResources"] if key in wanted}:
            flavor = _choose(cluster, group, pod_set["template"], part, used, taken)
            flavors.update(dict.fromkeys(part, flavor))
            taken.update({(flavor, resource): value for resource, value in part.items()})
    return {
        "name": pod_set["name"],
        "count": pod_set["count"],
        "flavors": flavors,
        "resourceUsage": {key: quantity(key, value) for key, value in wanted.items()},
    }


def _pod_requests(spec):
    running, starting = Counter(), Counter()
    for container in spec["containers"]:
        running += _requests(container)
    for container in spec.get("initContainers", []):
        if container.get("restartPolicy") == "Always":
            running += _requests(container)
        else:
            starting |= _requests(container)
    return running | starting


def _requests(container):
    resources = container.get("resources", {})
    asked = {**resources.get("limits", {}), **resources.get("requests", {})}
    return Counter({resource: amount(value) for resource, value in asked.items()})


def _choose(cluster, group, template, wanted, used, taken):
    reasons, causes = [], []
    for quota in group["flavors"]:
        if mismatch := _mismatch(cluster.get("ResourceFlavor", quota["name"]), template):
            problems = [("NoMatchingFlavor", mismatch)]
        else:
            problems = list(_shortages(quota, wanted, used, taken))
        if not problems:
            return quota["name"]
        reasons.append(max((reason for reason, _ in problems), key=REASONS.index))
        causes += [cause for _, cause in problems]
    raise NoFit(min(reasons, key=REASONS.index), *causes)


def _shortages(quota, wanted, used, taken):
    limits = {each["name"]: amount(each["nominalQuota"]) for each in quota["resources"]}
    for resource, value in wanted.items():
        key, limit = (quota["name"], resource), limits[resource]
        what = f"for {resource} in flavor {quota['name']}"
        if taken[key] + value > limit:
            before, asked, most = (quantity(resource, n) for n in (taken[key], value, limit))
            yield (
                "ExceedsMaxQuota",
                f"insufficient quota {what}, previously considered podsets requests ({before})"
                f" + current podset request ({asked}) > maximum capacity ({most})",
            )
        elif (short := used[key] + taken[key] + value - limit) > 0:
            more = quantity(resource, short)
            yield "WaitingForQuota", f"insufficient unused quota {what}, {more} more needed"


def _mismatch(flavor, template):
    name, spec, pod = name_of(flavor), flavor.get("spec", {}), template["spec"]
    levels = ("required", "preferred", "unconstrained", "slice-required")
    wants_topology = any(annotation(template, f"{KUEUE}podset-{x}-topology") for x in levels)
    if wants_topology and not spec.get("topologyName"):
        return f'Flavor "{name}" does not support TopologyAwareScheduling'
    tolerations = pod.get("tolerations", []) + spec.get("tolerations", [])
    for taint in spec.get("nodeTaints", []):
        tolerated = any(_tolerates(each, taint) for each in tolerations)
        if taint["effect"] != "PreferNoSchedule" and not tolerated:
            shown = f"{{{taint['key']} {taint.get('value', '')} {taint['effect']} <nil>}}"
            return f"untolerated taint {shown} in flavor {name}"
    if not _selects(pod, spec.get("nodeLabels", {})):
        return f"flavor {name} doesn't match node affinity"
    return None


def _tolerates(toleration, taint):
    same_value = toleration.get("value", "") == taint.get("value", "")
    return (
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and (toleration.get("operator") == "Exists" or same_value)
    )


def _selects(pod, labels):
    """Whether the pod accepts these node labels. What it asks of other keys does not count."""

    def holds(rule):
        if rule["key"] not in labels:
            return True
        listed = labels[rule["key"]] in rule.get("values", [])
        return {"In": listed, "NotIn": not listed, "DoesNotExist": False}.get(
            rule["operator"], True
        )

    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = dig(pod, "affinity", "nodeAffinity", required, "nodeSelectorTerms") or [{}]
    selected = all(labels.get(k, v) == v for k, v in pod.get("nodeSelector", {}).items())
    return selected and any(all(map(holds, term.get("matchExpressions", []))) for term in terms)
