"""Checks that the cluster fits within EC2's quotas, which count vCPUs by family of instances and by market."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from flumec.runners.emr.account import AwsError
from flumec.runners.emr.checks.inquiry import Inquiry
from flumec.runtime.records import dataclass

_TYPES_AT_ONCE = 100


class _Codes(NamedTuple):
    on_demand: str
    spot: str


_CODES = {
    r"([acdhimrtz]|im|is)\d": _Codes("L-1216C47A", "L-34B43A08"),
    r"(g|gr|vt)\d": _Codes("L-DB2E81BA", "L-3819A6DF"),
    r"x\d": _Codes("L-7295265B", "L-E3A00192"),
    r"p[234]": _Codes("L-417A185B", "L-7212CCBC"),
}
"""These go by how a type's name starts. Other families are not checked."""


@dataclass(frozen=True)
class CapacityDemand:
    """A cluster needs this much capacity from one market, of any of some instance types."""

    units: int
    weights: Mapping[str, int]
    """An instance of each type gives this many units. In an instance group there is one type, which gives one."""
    is_spot: bool

    def least_vcpus(self, vcpus: Mapping[str, int]) -> int:
        """EMR chooses among a fleet's types, so this counts those that need the fewest."""
        return min(-(-self.units * vcpus[kind] // weight) for kind, weight in self.weights.items())

    @property
    def quota(self) -> str | None:
        """It is None if EMR may draw on several."""
        codes = {_quota_of(kind, is_spot=self.is_spot) for kind in self.weights}
        return codes.pop() if len(codes) == 1 else None


def demands_of(request: dict[str, Any]) -> list[CapacityDemand]:
    demands = [
        CapacityDemand(group["InstanceCount"], {group["InstanceType"]: 1}, is_spot=group.get("Market") == "SPOT")
        for group in request["Instances"].get("InstanceGroups", ())
    ]
    for fleet in request["Instances"].get("InstanceFleets", ()):
        weights = {each["InstanceType"]: each.get("WeightedCapacity") or 1 for each in fleet["InstanceTypeConfigs"]}
        demands.append(CapacityDemand(fleet.get("TargetOnDemandCapacity", 0), weights, is_spot=False))
        demands.append(CapacityDemand(fleet.get("TargetSpotCapacity", 0), weights, is_spot=True))
    return [demand for demand in demands if demand.units]


def check_quotas(inquiry: Inquiry, demands: list[CapacityDemand]) -> None:
    demands = [demand for demand in demands if demand.quota]
    try:
        vcpus = _vcpus(inquiry, (kind for demand in demands for kind in demand.weights))
    except AwsError as error:
        if not error.code.startswith("InvalidInstanceType"):
            raise
        listing = inquiry.command(
            "ec2", "describe-instance-type-offerings", query="InstanceTypeOfferings[].InstanceType"
        )
        inquiry.refuse(f"EC2 does not know an instance type: {error.reason}. Choose among:", listing)
        return
    used: Counter[str | None] = Counter()
    with inquiry.checking("the instances that run already"):
        used = _vcpus_in_use(inquiry)
    for code in dict.fromkeys(demand.quota for demand in demands):
        assert code
        with inquiry.checking("the quota of vCPUs"):
            _check_quota(inquiry, code, [demand for demand in demands if demand.quota == code], vcpus, used[code])


def _check_quota(
    inquiry: Inquiry, code: str, demands: list[CapacityDemand], vcpus: Mapping[str, int], used: int
) -> None:
    quota = inquiry.get("service-quotas", "get_service_quota", ServiceCode="ec2", QuotaCode=code)["Quota"]
    needed, limit = sum(demand.least_vcpus(vcpus) for demand in demands), int(quota["Value"])
    if used + needed <= limit:
        return
    one_fits = used + max(vcpus[kind] for demand in demands for kind in demand.weights) <= limit
    can_shrink = one_fits and not demands[0].is_spot and "InstanceGroups" in inquiry.request["Instances"]
    inquiry.refuse(
        f'The cluster needs {needed} vCPUs of the quota "{quota["QuotaName"]}", which is {limit}'
        + (f", with {used} in use. " if used else ". ")
        + ("Run on one node with --core-instances 0, or ask" if can_shrink else "Ask")
        + " for more, and wait until AWS grants it:",
        inquiry.command(
            "service-quotas",
            "request-service-quota-increase",
            service_code="ec2",
            quota_code=code,
            desired_value=str(used + needed),
        ),
    )


def _vcpus_in_use(inquiry: Inquiry) -> Counter[str | None]:
    live = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
    reservations = inquiry.every("ec2", "describe_instances", "Reservations", Filters=live)
    instances = [
        instance
        for reservation in reservations
        for instance in reservation["Instances"]
        if instance.get("Placement", {}).get("Tenancy") != "host"  # dedicated hosts have quotas of their own
    ]
    vcpus = _vcpus(inquiry, (instance["InstanceType"] for instance in instances))
    used: Counter[str | None] = Counter()
    for instance in instances:
        kind = instance["InstanceType"]
        used[_quota_of(kind, is_spot=instance.get("InstanceLifecycle") == "spot")] += vcpus[kind]
    return used


def _vcpus(inquiry: Inquiry, kinds: Iterable[str]) -> dict[str, int]:
    names, found = sorted(set(kinds)), []
    for start in range(0, len(names), _TYPES_AT_ONCE):
        some = names[start : start + _TYPES_AT_ONCE]
        found += inquiry.every("ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=some)
    return {each["InstanceType"]: each["VCpuInfo"]["DefaultVCpus"] for each in found}


def _quota_of(kind: str, *, is_spot: bool) -> str | None:
    codes = next((codes for start, codes in _CODES.items() if re.match(start, kind)), None)
    return codes and (codes.spot if is_spot else codes.on_demand)
