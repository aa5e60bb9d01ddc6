"""The base of every mapping in a job file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())
