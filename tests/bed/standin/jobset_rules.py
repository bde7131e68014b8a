"""What JobSet's webhook fills in and refuses."""

import copy
import re

from standin import jobs
from standin.names import TOO_LONG, check_label_name, invalid, is_label_key
from standin.objects import dig, ensure, name_of

FAILURE_REASONS = {
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
    "PodFailurePolicy",
}
MAX_PODS = 2**31 - 1
NAME_TOO_LONG = (
    "JobSet name is too long, {} names generated for this JobSet will exceed 63 characters"
)


def set_defaults(api, jobset, old):
    spec = ensure(jobset, "spec")
    spec.setdefault("successPolicy", {"operator": "All"})
    spec.setdefault("startupPolicy", {"startupPolicyOrder": "AnyOrder"})
    ensure(spec, "network").setdefault("enableDNSHostnames", True)
    spec["network"].setdefault("publishNotReadyAddresses", True)
    for role in spec.get("replicatedJobs", []):
        ensure(role, "template", "spec").setdefault("completionMode", "Indexed")
        ensure(jobs.pod_template(role), "spec").setdefault("restartPolicy", "OnFailure")
    for index, rule in enumerate(dig(spec, "failurePolicy", "rules", default=[])):
        rule["name"] = rule.get("name") or f"failurePolicyRule{index}"


def check(api, jobset, old):
    if old:
        yield from _check_update(jobset["spec"], old["spec"])
        return
    spec = jobset["spec"]
    roles = {role["name"]: role for role in spec.get("replicatedJobs", [])}
    if subdomain := dig(spec, "network", "subdomain"):
        yield from check_label_name("spec.network.subdomain", subdomain)
    manager = spec.get("managedBy")
    if manager is not None and not (
        "/" in manager and len(manager) <= 63 and is_label_key(manager)
    ):
        yield invalid("spec.managedBy", manager, "must be a domain-prefixed path")
    for index, role in enumerate(roles.values()):
        yield from _check_role(jobset, role, f"spec.replicatedJobs[{index}]", list(roles)[:index])
    for name in dig(spec, "successPolicy", "targetReplicatedJobs", default=[]):
        if name not in roles:
            yield f"invalid replicatedJob name '{name}' does not appear in .spec.ReplicatedJobs"
    yield from _check_failure_policy(spec.get("failurePolicy", {}), roles)
    if "coordinator" in spec:
        yield from _check_coordinator(jobset, roles)


def _check_role(jobset, role, path, earlier):
    job_spec = role["template"]["spec"]
    if jobs.replicas(role) * job_spec.get("parallelism", 1) > MAX_PODS:
        yield (
            f"the product of replicas and parallelism must not exceed {MAX_PODS}"
            f" for replicatedJob '{role['name']}'"
        )
    yield from check_label_name(f"{path}.groupName", jobs.group(role))
    job = jobs.job_name(name_of(jobset), role["name"], jobs.replicas(role) - 1)
    yield from check_label_name(f"{path}.name", job, NAME_TOO_LONG.format("job"))
    if job_spec["completionMode"] == "Indexed" and "completions" in job_spec:
        pod = f"{job}-{job_spec['completions'] - 1}-abcde"
        if len(pod) > 63:
            yield invalid(f"{path}.name", pod, NAME_TOO_LONG.format("pod"))
    for other in role.get("dependsOn", []):
        if not earlier:
            yield "DependsOn can't be set for the first ReplicatedJob"
        elif other["name"] not in earlier:
            yield f"replicatedJob: {role['name']} cannot depend on replicatedJob: {other['name']}"


def _check_failure_policy(policy, roles):
    if policy.get("restartStrategy") == "InPlaceRestart":
        yield "InPlaceRestart restart strategy cannot be set when its feature gate is disabled"
    names = [rule["name"] for rule in policy.get("rules", [])]
    for rule in policy.get("rules", []):
        name = rule["name"]
        if rule["action"] in ("RestartJob", "RestartJobAndIgnoreMaxRestarts"):
            yield f"{rule['action']} is not allowed when RestartJob feature gate is disabled"
        if not re.fullmatch(r"[A-Za-z]([\w,:]{0,126}\w)?", name, re.ASCII):
            yield f"invalid failure policy rule name '{name}'"
        if names.count(name) > 1:
            yield f"rule names are not unique, several have the name '{name}'"
        for target in set(rule.get("targetReplicatedJobs", [])) - roles.keys():
            yield f"invalid replicatedJob name '{target}' in failure policy"
        for reason in set(rule.get("onJobFailureReasons", [])) - FAILURE_REASONS:
            yield f"invalid job failure reason '{reason}' in failure policy"


def _check_coordinator(jobset, roles):
    where = jobset["spec"]["coordinator"]
    name, job, pod = where["replicatedJob"], where.get("jobIndex", 0), where.get("podIndex", 0)
    job_spec = dig(roles, name, "template", "spec")
    if name not in roles:
        yield f"coordinator replicatedJob {name} does not exist"
    elif not 0 <= job < jobs.replicas(roles[name]):
        yield f"coordinator job index {job} is invalid for replicatedJob {name}"
    elif job_spec["completionMode"] != "Indexed" or "completions" not in job_spec:
        yield "job for coordinator pod must be indexed completion mode, with completions set"
    elif not 0 <= pod < job_spec["completions"]:
        yield f"coordinator pod index {pod} is invalid for replicatedJob {name} job index {job}"
    if len(address := jobs.coordinator(jobset)) > 63:
        yield f'spec will lead to invalid label value "{address}" for coordinator label: {TOO_LONG}'


def _check_update(spec, old):
    def frozen(each):
        roles = copy.deepcopy(each.get("replicatedJobs", []))
        if spec.get("suspend") or old.get("suspend"):
            for template in map(jobs.pod_template, roles):
                template.pop("metadata", None)
                for field in ("nodeSelector", "tolerations", "schedulingGates"):
                    template["spec"].pop(field, None)
        return roles

    if frozen(spec) != frozen(old):
        yield "spec.replicatedJobs: Invalid value: field is immutable"
    if spec.get("managedBy") != old.get("managedBy"):
        yield "spec.managedBy: Invalid value: field is immutable"
