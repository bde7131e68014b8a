"""What Kueue's webhooks fill in and refuse."""

import json

from standin import jobs, quota
from standin.names import invalid, is_label_key, is_subdomain
from standin.objects import KUEUE, amount, dig, ensure, label
from standin.workload import pod_count

QUEUE = f"{KUEUE}queue-name"
PRIORITY = f"{KUEUE}priority-class"
TIME_LIMIT = f"{KUEUE}max-exec-time-seconds"
LEVELS = [f"{KUEUE}podset-{x}-topology" for x in ("required", "preferred", "unconstrained")]
SLICE_LEVEL = f"{KUEUE}podset-slice-required-topology"
SLICE_SIZE = f"{KUEUE}podset-slice-size"
LAYERS = f"{SLICE_LEVEL}-constraints"
GROUP = f"{KUEUE}podset-group-name"
BOOLEANS = {"1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"}


def _has_default_queue(api, jobset):
    return api.find("LocalQueue", "default", jobset["metadata"]["namespace"])


def set_defaults(api, jobset, old):
    if not label(jobset, QUEUE) and _has_default_queue(api, jobset):
        ensure(jobset, "metadata", "labels")[QUEUE] = "default"
    if label(jobset, QUEUE):
        jobset["spec"]["suspend"] = True
        if not label(jobset, PRIORITY) and api.find("WorkloadPriorityClass", "default"):
            jobset["metadata"]["labels"][PRIORITY] = "default"


def check(api, jobset, old):
    if old and label(old, QUEUE):
        yield from _check_update(api, jobset, old)
    if not (queue := label(jobset, QUEUE)):
        return
    if not is_subdomain(queue):
        yield invalid(f"metadata.labels[{QUEUE}]", queue, "must be a lowercase RFC 1123 subdomain")
    limit = label(jobset, TIME_LIMIT)
    if limit is not None and not (limit.isdecimal() and int(limit) > 0):
        yield invalid(f"metadata.labels[{TIME_LIMIT}]", limit, "should be greater than 0")
    groups = {}
    for index, role in enumerate(jobset["spec"].get("replicatedJobs", [])):
        path = f"spec.replicatedJobs[{index}].template.spec.template.metadata.annotations"
        notes = dig(jobs.pod_template(role), "metadata", "annotations", default={})
        yield from _check_topology(path, notes)
        yield from _check_slices(path, notes, pod_count(role))
        if GROUP in notes:
            levels = tuple(notes.get(key) for key in LEVELS[:2])
            groups.setdefault(notes[GROUP], []).append((pod_count(role), levels))
    for name, members in groups.items():
        counts, levels = zip(*members)
        if name.isdecimal() or len(members) != 2 or 1 not in counts or levels[0] != levels[1]:
            why = "must name exactly 2 pod sets with the same topology, one of them a single pod"
            yield invalid(GROUP, name, why)


def _check_update(api, jobset, old):
    running = not jobset["spec"].get("suspend")
    frozen = {
        QUEUE: running or (not label(jobset, QUEUE) and _has_default_queue(api, jobset)),
        TIME_LIMIT: running or not old["spec"].get("suspend"),
        PRIORITY: not label(jobset, PRIORITY) or (running and not label(old, PRIORITY)),
    }
    for key, is_frozen in frozen.items():
        if is_frozen and label(jobset, key) != label(old, key):
            yield invalid(f"metadata.labels[{key}]", label(jobset, key) or "", "field is immutable")


def _check_topology(path, notes):
    if sum(key in notes for key in LEVELS) > 1:
        yield (
            f"{path}: Invalid value: must not contain more than one topology annotation:"
            f" {json.dumps(LEVELS)}"
        )
    for key in (*LEVELS[:2], SLICE_LEVEL):
        if key in notes and not is_label_key(notes[key]):
            yield invalid(f"{path}[{key}]", notes[key], "must be a valid label name")
    if notes.get(LEVELS[2], "true") not in BOOLEANS:
        yield invalid(f"{path}[{LEVELS[2]}]", notes[LEVELS[2]], "must be a boolean value")
    sliced = notes.keys() & {SLICE_LEVEL, SLICE_SIZE, LAYERS}
    if GROUP in notes and (sliced or not notes.keys() & LEVELS[:2]):
        yield f"{path}[{GROUP}]: Forbidden: needs a required or preferred level, and no slices"


def _check_slices(path, notes, count):
    size, field = notes.get(SLICE_SIZE), f"{path}[{SLICE_SIZE}]"
    if size is None:
        if SLICE_LEVEL in notes:
            yield f"{field}: Required value: must be set when '{SLICE_LEVEL}' is specified"
    elif SLICE_LEVEL not in notes:
        yield f"{field}: Forbidden: may not be set when '{SLICE_LEVEL}' is not specified"
    elif not size.isdecimal() or int(size) < 1:
        yield invalid(field, size, "must be greater than or equal to 1")
    elif int(size) > count:
        yield invalid(field, size, f"must not be greater than pod set count {count}")
    if LAYERS in notes:
        layers = json.loads(notes[LAYERS])
        sizes = [layer["size"] for layer in layers]
        distinct = 1 <= len({layer["topology"] for layer in layers}) == len(layers) <= 3
        nested = all(1 <= n <= count for n in sizes) and not any(map(int.__mod__, sizes, sizes[1:]))
        if size is not None or not distinct or not nested:
            why = "must be 1 to 3 distinct levels, each dividing the one before, and stand alone"
            yield invalid(f"{path}[{LAYERS}]", notes[LAYERS], why)


def check_cluster_queue(api, queue, old):
    spec = ensure(queue, "spec")
    groups = spec.get("resourceGroups", [])
    flavors = [each["name"] for each in quota.flavor_quotas(queue)]
    for names in (flavors, [name for group in groups for name in group["coveredResources"]]):
        for name in {name for name in names if names.count(name) > 1}:
            yield f'spec.resourceGroups: Duplicate value: "{name}"'
    for i, group in enumerate(groups):
        for j, flavor in enumerate(group["flavors"]):
            path = f"spec.resourceGroups[{i}].flavors[{j}].resources"
            listed = [each["name"] for each in flavor["resources"]]
            if listed != group["coveredResources"]:
                yield invalid(path, listed, "must match the name in coveredResources")
            for each in flavor["resources"]:
                yield from _check_limits(path, each, spec.get("cohortName"))
    for rule in dig(spec, "admissionChecksStrategy", "admissionChecks", default=[]):
        for name in set(rule.get("onFlavors", [])) - set(flavors):
            yield invalid("spec.admissionChecksStrategy", name, "is not a flavor of this queue")
    preemption = spec.get("preemption", {})
    borrows = dig(preemption, "borrowWithinCohort", "policy", default="Never") != "Never"
    if borrows and preemption.get("reclaimWithinCohort", "Never") == "Never":
        yield "spec.preemption: reclaimWithinCohort=Never and borrowWithinCohort.Policy!=Never"


def _check_limits(path, resource, cohort):
    for field in resource.keys() - {"name"}:
        value = resource[field]
        if amount(value) < 0:
            yield invalid(f"{path}.{field}", value, "must be greater than or equal to 0")
        elif field != "nominalQuota" and not cohort:
            yield invalid(f"{path}.{field}", value, "must be nil when cohort is empty")
        elif field == "lendingLimit" and amount(value) > amount(resource["nominalQuota"]):
            yield invalid(f"{path}.{field}", value, "must not be greater than the nominalQuota")
