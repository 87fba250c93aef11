"""Every column that can hold text or bytes, and how an erasure reaches it.

A new one belongs in CONTENT, with an eraser for it, unless it can never repeat what was said.
"""

# These can repeat what people said or attached. After a channel is forgotten they are empty.
CONTENT = {
    "messages": "text files author_name",
    "runs": "instruction result",
    "approvals": "arguments reason",
    "outbox": "body error",
    "local_posts": "body",
    "run_summaries": "text",
    "erasure_traces": "words",
    "recall_documents": "key title text",
    "recall_entries": "traits",
    "recall_vectors": "signs vector",
    "recall_words": "terms",
    "recall_words_content": "c0",
    "fact_versions": "text topic",
    "fact_sources": "terms",
    "skills": "proposal",
    "skill_versions": "before after path",
    "schedules": "instruction paused creator_name",
    "ambient_decisions": "reason text",
    "source_files": "path",
    "hub_details": "metadata tags session",
    "hub_rooms": "description",
}

# These keep their form and lose their content, which the tests that look for a canary show.
REWRITTEN = {
    "entries": "body",
    "audit": "detail",
    "fact_versions": "gist",
    "recall_words_data": "block",
    "recall_words_idx": "term",
}

# These go when their person is forgotten.
PERSONAL = {
    "runs": "requester_name timezone",
    "fact_versions": "author_name",
    "ambient_reactions": "person_id emoji",
    "ambient_watched": "zone",
}

# No erasure reaches these, but each row goes by itself once it is a minute old.
PASSING = {"notices": "body"}

# Ids, states, hashes, and names that came from settings or the platform. They stay.
KEPT = {
    "alembic_version": "version_num",
    "ambient_decisions": "stage matter action post",
    "ambient_watched": "stage matter",
    "api_tokens": "digest label permissions platform workspace person_id name channels",
    "approvals": "key slot tool notice state decided_by",
    "audit": "actor action salt digest hash",
    "backfills": "cursor",
    "cap_waits": "cap words notice",
    "channels": "platform workspace key name kind parent",
    "commits": "at writer",
    "console_sessions": "digest kind platform workspace person_id name",
    "conversations": "thread lane",
    "cursors": "platform",
    "entries": "kind",
    "fact_versions": "state digest action via author_id change",
    "facts": "shelf",
    "holders": "attempt",
    "hub_agents": "project name handle profile file problem",
    "hub_links": "source target",
    "hub_projects": "id name path",
    "hub_rooms": "kind project peer name label",
    "hub_tokens": "digest project agent",
    "local_people": "id name timezone origin",  # The operator removes an account by hand.
    "local_posts": "key thread",
    "memory_files": "token seen",
    "messages": "key thread author_id",
    "notices": "topic",
    "outbox": "key thread sent",
    "pairings": "platform unit name code",
    "recall_documents": "kind",
    "recall_shelves": "kind model",
    "recall_words_config": "k v",
    "recall_words_idx": "segid pgno",
    "runs": "key kind state requester_id marks owner",
    "schedules": "thread cron zone creator_id marks",
    "seen_files": "folder name digest text",  # Settings files, as the operator wrote them.
    "skill_versions": "change action actor",
    "skills": "name curated",
    "sleeps": "thread notice",
    "source_files": "source stamp",
    "spend": "account",
    "sqlite_sequence": "name seq",
    "timers": "job key",
    "tombstones": "cause platform person",
    "usage": "requester_id purpose model thinking claim",
    "usage_days": "day requester_id model purpose",
    "webhook_deliveries": "webhook digest",
}

# Of the above, those that only one database has.
ONLY_SQLITE = {
    "recall_words_config": "k v",
    "recall_words_content": "c0",
    "recall_words_data": "block",
    "recall_words_idx": "term segid pgno",
    "sqlite_sequence": "name seq",
}
ONLY_POSTGRES = {"commits": "at writer", "holders": "attempt", "notices": "topic body"}


def listed(*rules):
    return [(table, name) for rule in rules for table in rule for name in rule[table].split()]
