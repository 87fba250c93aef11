"""Where a missing setting should go."""

from pathlib import Path

from tagmate.config.settings import Settings


def model_advice(settings: Settings) -> list[str]:
    lines = [f"Put it in {settings.env_file} as NAME=value, or in the environment."]
    if "LLM_MODEL" not in settings.env:
        lines.append(
            "For another provider, set its key and LLM_MODEL, as in "
            "OPENAI_API_KEY=… and LLM_MODEL=openai/gpt-4o."
        )
    return lines + unread_env_file(settings)


def unread_env_file(settings: Settings) -> list[str]:
    """It may belong to any project, so it is only pointed out."""
    here = Path(".env")
    if not here.is_file() or here.resolve() == settings.env_file.resolve():
        return []
    return ["The .env in this folder was not read. To use it, add: --env-file .env"]
