"""An option as the command line, a TOML file and the journal know it.

Most options are a verb's parameters, which `signatures` reads. Those that only say how to load or
show something have no parameter, and are the fields of a group of `Options`.
"""

from dataclasses import MISSING, Field, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self, dataclass_transform

REQUIRED: Any = MISSING

Form = Literal["flag", "positional", "file"]
"""How a command line gives an option. With ``"file"`` it cannot, and only a file or Python can."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """`kind` is the type of its plain value, and `section` its place in the help."""

    name: str
    kind: Any
    default: Any
    help: str
    metavar: str | None = None
    section: str = "More options"
    form: Form = "flag"

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED

    @property
    def spelled(self) -> str:
        """Its name on the command line."""
        return self.name.upper() if self.form == "positional" else flag_of(self.name)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def option(
    help: str, default: Any = None, *, metavar: str | None = None, form: Form = "flag"
) -> Any:
    """Declare a field of `Options`."""
    about = {"help": help, "default": default, "metavar": metavar, "form": form}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """A group of options. Each subclass is a frozen dataclass, with a `section` in the help."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls, *, section: str = "More options") -> None:
        for own in vars(cls).values():
            if isinstance(own, Field):
                own.metadata = {**own.metadata, "section": section}  # type: ignore[assignment]
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {f.name: Option(name=f.name, kind=f.type, **f.metadata) for f in fields(cls)}

    @classmethod
    def names(cls) -> list[str]:
        return [declared.name for declared in fields(cls)]

    @classmethod
    def taken_from(cls, other: "Options") -> Self:
        """Take this group's options from a larger group."""
        return cls(**{name: getattr(other, name) for name in cls.names()})

    def given(self) -> dict[str, Any]:
        """Return the options that have a value."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}

    def changed(self, **changes: Any) -> Self:
        return replace(self, **changes)
