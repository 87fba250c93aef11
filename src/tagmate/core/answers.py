"""Reading the JSON that a model was asked to answer with."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from tagmate.core.errors import ModelError

M = TypeVar("M", bound=BaseModel)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


# Models write null for a field that does not apply, and one number without its brackets.
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Cited = Annotated[list[int], BeforeValidator(_listed), Field(alias="from")]


def read_answer(shape: type[M], text: str, whose: str) -> M:
    """Raises ModelError, which starts with `whose`, such as "The curating model"."""
    try:  # Many models put a fence or a remark around it.
        return shape.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        raise ModelError(f"{whose} did not answer in the form asked for.") from None
