"""What a channel has learned: 200 facts and 50 skills about ten made-up services."""

from itertools import product

_SERVICES = [
    "billing",
    "search",
    "checkout",
    "mailer",
    "ledger",
    "gateway",
    "catalog",
    "identity",
    "reports",
    "uploads",
]
_TRAITS = (
    "is deployed on Tuesdays",
    "is owned by the platform squad",
    "keeps its logs for a month",
    "needs two reviews to merge",
    "runs in two regions",
)
_JOBS = ("Roll back", "Load test", "Rotate the keys of", "Restore the data of", "Release")

FACTS = [
    f"The {service} {part} {trait}."
    for service, part, trait in product(_SERVICES, ("API", "worker", "cache", "app"), _TRAITS)
]
SKILLS = {
    f"{job.split()[0].lower()}-{service}": f"{job} the {service} service, step by step."
    for service, job in product(_SERVICES, _JOBS)
}
