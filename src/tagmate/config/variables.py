"""The variables that platforms and plugins read from `Settings.env`, as docs/settings.md has them.

Providers' keys and addresses are in `models/catalog.py`.
"""

from typing import NamedTuple


class Variable(NamedTuple):
    meaning: str
    default: str = ""


VARIABLES = {
    "TAGMATE_DATABASE_URL": Variable("`DATABASE_URL` for `tagmate agents`."),
    "TEMPORAL_API_KEY": Variable("The Temporal server's API key."),
    "TEMPORAL_TLS_CA": Variable("A PEM file with the server's authority."),
    "TEMPORAL_TLS_CERT": Variable("A PEM file with Tagmate's own certificate."),
    "TEMPORAL_TLS_KEY": Variable("A PEM file with that certificate's key."),
    "LLM_CONTEXT_TOKENS": Variable(
        "The context window of every model. Otherwise it comes from the bundled model data, or is "
        "128,000 for an unknown model. Set it for a small server of your own."
    ),
    "LLM_IMAGES": Variable(
        "`true` or `false`: whether models can see images. Otherwise it is judged for each model. "
        "One that can't gets a short note in each image's place."
    ),
    "OPENAI_API": Variable("`chat` or `responses`: the API that `openai/` models use."),
    "AZURE_OPENAI_API_VERSION": Variable("Use Azure's API of this date, in place of v1."),
    "OLLAMA_CONTEXT_LENGTH": Variable("The context that your own Ollama serves.", "4096"),
    "SLACK_BOT_TOKEN": Variable("The Slack app's `xoxb-…` token."),
    "SLACK_APP_TOKEN": Variable("Its `xapp-…` token, for Socket Mode."),
    "SLACK_SIGNING_SECRET": Variable("With no app token, events come over HTTP, signed with this."),
    "SLACK_API_URL": Variable("Where Slack's Web API is.", "https://slack.com/api/"),
    "DISCORD_BOT_TOKEN": Variable("The Discord bot's token."),
    "DISCORD_API_URL": Variable("Where Discord's HTTP API is.", "https://discord.com/api/v10"),
    "TELEGRAM_BOT_TOKEN": Variable("The Telegram bot's token, from @BotFather."),
    "TELEGRAM_API_URL": Variable("Where the Bot API is.", "https://api.telegram.org"),
    "TEAMS_APP_ID": Variable("The Teams bot's id."),
    "TEAMS_TENANT_ID": Variable("Its organisation's id."),
    "TEAMS_APP_SECRET": Variable("The value of its client secret."),
    "TEAMS_API_URL": Variable("One server that stands in for Entra, the Bot Connector and Graph."),
    "TEAMS_PLAYGROUND": Variable(
        "`1` takes unsigned requests from Agents Playground on this machine."
    ),
    "TAGMATE_OIDC_ISSUER": Variable("Switches on single sign-on."),
    "TAGMATE_OIDC_CLIENT_ID": Variable("The client's id."),
    "TAGMATE_OIDC_CLIENT_SECRET": Variable("Its secret. A public client has none."),
    "TAGMATE_OIDC_OPERATORS": Variable("Who signs in as the operator."),
    "TAGMATE_OIDC_ADMINS": Variable("Who signs in as an admin."),
    "TAGMATE_OIDC_MEMBERS": Variable("Who signs in as a member. Nobody else gets in."),
    "HF_HOME": Variable("Where a downloaded embedding model is kept.", "DATA_DIR/models"),
    "HF_HUB_CACHE": Variable("The same."),
    "SEARXNG_URL": Variable("A SearXNG server for web search."),
    "BRAVE_API_KEY": Variable("A key for Brave's search."),
    "TAGMATE_FETCH_ALLOW": Variable("Private hosts or networks that `fetch_url` may reach."),
    "MFS_URL": Variable("An MFS server that can be a source."),
    "MFS_TOKEN": Variable("Its token."),
    "MFS_ALLOWED_SCOPES": Variable("The URIs, with commas, that any source may have of it."),
}
