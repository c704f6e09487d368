"""Check plain values against dataclass schemas with OmegaConf, and word its errors for users."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from omegaconf import OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from lra_bench.errors import UserError, suggest

Schema = TypeVar("Schema")


def build(schema: type[Schema], content: Mapping[str, Any], origin: str) -> Schema:
    """An instance of the dataclass `schema`. `origin` names the file in any error."""
    _check_shape(schema, content, "", origin)
    with explained(origin):
        merged = OmegaConf.merge(OmegaConf.structured(schema), literal(content))
        return cast(Schema, OmegaConf.to_object(merged))


def _check_shape(kind: Any, value: Any, key: str, origin: str) -> None:
    """OmegaConf names no key when a list, a mapping and a plain value are mistaken for each other."""
    if kind is Any or value is None:
        return
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    expected = Mapping if get_origin(kind) is dict or dataclasses.is_dataclass(kind) else get_origin(kind)
    if expected is not next((shape for shape in (list, Mapping) if isinstance(value, shape)), None):
        wording = {list: "a list, as in [a, b]", Mapping: "a mapping, as in {key: value}", None: "one plain value"}
        raise UserError(f"{origin}: '{key}' has the wrong type. It takes {wording[expected]}, not {value!r:.60}.")
    if expected is list:
        for index, item in enumerate(value):
            _check_shape(get_args(kind)[0], item, f"{key}[{index}]", origin)
    elif expected is Mapping:
        fields = {each.name: each.type for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else None
        for name, item in value.items():
            inner = get_args(kind)[1] if fields is None else fields.get(name, Any)
            _check_shape(inner, item, f"{key}.{name}".lstrip("."), origin)


def literal(value: Any) -> Any:
    """Escape `${`, so that users' text stays text and is never interpolated."""
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return value


@contextmanager
def explained(origin: str) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{origin}: '{error.full_key}' is required.") from error
    except (ConfigKeyError, ConfigAttributeError) as error:
        owner = error.object_type
        names = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
        raise UserError(f"{origin}: unknown key '{error.full_key}'. {suggest(error.key, names)}") from error
    except (OmegaConfBaseException, TypeError) as error:
        key = getattr(error, "full_key", None)
        subject = f"'{key}'" if key else "a value"
        raise UserError(f"{origin}: {subject} has the wrong type. {str(error).splitlines()[0]}") from error


def operational(default: Any) -> Any:
    """A field that says how or where work is done. It cannot change a result, so no identity includes it."""
    return dataclasses.field(default=default, metadata={"operational": True})


def departures(instance: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not operational and differ from their defaults.

    Identities hash only these, so an option added in a later release changes none of them.
    """
    found: dict[str, Any] = {}
    for field in dataclasses.fields(instance):
        value = getattr(instance, field.name)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.metadata.get("operational"):
            continue
        if dataclasses.is_dataclass(value):
            if nested := departures(value):
                found[field.name] = nested
        elif value != default:
            found[field.name] = value
    return found


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
