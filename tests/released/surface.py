"""The public surface as lines of text, each of which states one thing that a user may rely on."""

import inspect
from importlib import import_module

import typer

from pipemode.cli.app import app
from pipemode.job.keys.schema import Job

PACKAGES = ("pipemode", "local_pipe_emulator")
SHOWN = {
    "pipemode": ["__version__"],
    "pipemode.demo.data": ["FRAMES", "TRAIN_CLIPS", "write_data"],
    "pipemode.models.autoencoder": ["build"],
    "pipemode.models.pretrained": ["backbone"],
}
"""What the docs and `training/` import, beyond the two `__all__`s."""
ONLY_RETURNED = ("pipemode.Stream", "local_pipe_emulator.Served")
"""Their constructors take private objects, so no user can call them."""
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__iter__", "__len__")


def surface(inherited=False):
    """`inherited` adds the members that come from Keras, TensorFlow or Python."""
    lines = {*_commands("$ pipemode", typer.main.get_command(app)), *_job_keys()}
    for name, value in _public(inherited):
        lines |= {name, *_parameters(name, value), *_bases(name, value)}
    return lines


def required_parameters():
    """(callable, parameter) for each argument that a caller cannot leave out."""
    return {
        (name, each.name)
        for name, value in _public()
        for each in _signature(name, value)
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _public(inherited=False):
    exported = [(package, import_module(package).__all__) for package in PACKAGES]
    for module, names in [*exported, *SHOWN.items()]:
        for name in names:
            value = getattr(import_module(module), name)
            yield f"{module}.{name}", value
            for member in _members(value, inherited):
                yield f"{module}.{name}.{member}", getattr(value, member, None)


def _members(value, inherited):
    for base in getattr(value, "__mro__", ()):
        if inherited or base.__module__.startswith(PACKAGES):
            names = [*vars(base), *inspect.get_annotations(base)]
            yield from (name for name in names if name[0] != "_" or name in PROTOCOLS)


def _bases(name, value):
    """What an `except` or `isinstance` may name."""
    for base in getattr(value, "__mro__", ())[1:-1]:
        if base.__module__ == "builtins" or any(
            base.__name__ in import_module(package).__all__ for package in PACKAGES
        ):
            yield f"{name} is a {base.__name__}"


def _signature(name, value):
    if name in ONLY_RETURNED:
        return []
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # It is not callable, or Python itself defines the call.
        return []
    return [each for each in parameters if each.name != "self"]


def _parameters(name, value):
    for position, each in enumerate(_signature(name, value)):
        if each.kind is each.VAR_POSITIONAL:
            yield f"{name}(*)"
        if each.kind is each.VAR_KEYWORD:
            yield f"{name}(**)"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name}({each.name}) at {position}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name}({each.name}) by name"
        if each.default is not each.empty:
            plain = isinstance(each.default, str | int | float | tuple | None)
            yield f"{name}({each.name}) " + (f"= {each.default!r}" if plain else "is optional")


def _commands(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position in range(len(arguments)):
        yield f"{name} <argument {position}>"
    for option in command.params:
        if option not in arguments:
            yield from (f"{name} {flag}" for flag in [*option.opts, *option.secondary_opts])
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def _job_keys():
    whole = Job.model_json_schema()

    def walk(path, schema):
        if "$ref" in schema:
            yield from walk(path, whole["$defs"][schema["$ref"].rpartition("/")[2]])
        for choice in [*schema.get("anyOf", ()), *schema.get("oneOf", ())]:
            yield from walk(path, choice)
        for inside in (schema.get("items"), schema.get("additionalProperties")):
            if isinstance(inside, dict):
                yield from walk(f"{path}.*", inside)
        for word in schema.get("enum", [schema["const"]] if "const" in schema else []):
            yield f"{path} may be {word!r}"
        if schema.get("default") is not None:
            yield f"{path} = {schema['default']!r}"
        keys = schema.get("properties", {})
        if field_type := keys.get("type", {}).get("const"):
            path += f"[{field_type}]"
        for key, inner in keys.items():
            yield f"{path}.{key}"
            yield from walk(f"{path}.{key}", inner)

    return walk("job", whole)
