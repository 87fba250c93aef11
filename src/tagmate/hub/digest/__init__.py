"""The digest agent: on a schedule, it distils one project's notes into learnings for all there."""

KIND = "hub_digest"  # Of its timer and its runs.
