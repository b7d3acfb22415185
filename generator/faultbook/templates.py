"""Loading and running templates, and saying where a user's one went wrong.

A user's templates run in `_Sandbox`. Where there are none, the built-in ones run in `_Trusted`,
which gives the same text sooner.
"""

import ast
import posixpath
import re
import traceback
from collections.abc import Mapping, MutableMapping
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.sandbox import SandboxedEnvironment

from faultbook.catalog.values import parts_of
from faultbook.diagnostics import FaultbookFailure, SourceFile, Span, did_you_mean, excerpt, listed
from faultbook.targets.filters import FILTERS

BUILT_IN = Path(__file__).parent / "targets"
# The folder under which a target's templates are overridden, where that is not its name.
_FOLDERS = {"python": "code", "markdown": "docs", "pytest": "tests"}
# After a dot in a built-in template, these are methods. Any other name is a key.
_METHODS = (
    "get",
    "items",
    "join",
    "lstrip",
    "partition",
    "rpartition",
    "rstrip",
    "split",
    "startswith",
    "strip",
)
_MUTATORS = {
    *("append", "clear", "extend", "insert", "pop", "popitem", "remove", "reverse", "setdefault"),
    *("sort", "update"),
}
# The names in a built-in template whose attributes are Jinja's, and no keys.
_JINJA_OBJECTS = ("loop", "parts", "self")
_compiled: dict[tuple[object, ...], object] = {}
_SELF = nodes.Name("self", "load")


class _Undefined(jinja2.StrictUndefined):
    """An unknown name is a fault even where only its `repr` is taken, as within a list."""

    __slots__ = ()
    __repr__ = jinja2.StrictUndefined.__str__


class _Relative(jinja2.Environment):
    def join_path(self, template: str, parent: str) -> str:
        """A name that starts with `./` is beside the template, so a target can be copied."""
        is_relative = template.startswith("./")
        return posixpath.join(posixpath.dirname(parent), template[2:]) if is_relative else template


class _Sandbox(_Relative, SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """The data is made of dicts, so `error.items` means a key before it means a method."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """A template may change its own lists, but not what other files will read."""
        changes = attr in _MUTATORS and (obj is dict or id(obj) in self._shared)
        return not changes and super().is_safe_attribute(obj, attr, value)

    @cached_property
    def _shared(self) -> set[int]:
        return {id(part) for part in parts_of(self.globals)}


class _OwnLoader(jinja2.FileSystemLoader):
    """Loads a user's templates, and follows no link that leads out of their folder."""

    def get_source(self, environment: jinja2.Environment, template: str) -> Any:
        for folder in map(Path, self.searchpath):
            path = folder.joinpath(*jinja2.loaders.split_template_path(template))
            if not path.resolve().is_relative_to(folder.resolve()):
                raise jinja2.TemplateError(f"{path} is a link that leads out of {folder}")
        return super().get_source(environment, template)


class _PrefixLoader(jinja2.PrefixLoader):
    # Jinja's own drops the prefix from a template's name, and `./` needs it.
    load = jinja2.BaseLoader.load


class _DirectCompiler(CodeGenerator):
    """Leaves out the calls that Jinja makes around each look-up and each call."""

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        """Compile `error.name` to `error["name"]`."""
        is_jinjas = isinstance(node.node, nodes.Name) and node.node.name in _JINJA_OBJECTS
        if is_jinjas or node.attr in _METHODS:
            super().visit_Getattr(node, frame)
        else:
            self.visit(node.node, frame)
            self.write(f"[{node.attr!r}]")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        """Call directly, as no function of a built-in template asks for Jinja's context."""
        self.visit(node.node, frame)
        # Jinja writes a comma before each argument, so the first is an empty one.
        self.write("(*()")
        self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
        self.write(")")


class _Trusted(_Relative):
    """For the built-in templates alone, which read only keys that are there."""

    code_generator_class = _DirectCompiler

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Share them, where Jinja would wrap them in a slower ChainMap for each template."""
        return self.globals

    def compile(self, source: Any, *arguments: Any, **options: Any) -> Any:
        """Once in a process, though a draft or a test generates many times."""
        if not isinstance(source, str):
            return super().compile(source, *arguments, **options)
        if (source, *arguments) not in _compiled:
            _compiled[source, *arguments] = super().compile(source, *arguments, **options)
        return _compiled[source, *arguments]


def override_folder(target: str) -> str:
    return _FOLDERS.get(target, target)


class Templates:
    """The built-in templates, behind those in a user's `folder` if there is one."""

    def __init__(self, folder: Path | None, shared: Mapping[str, Any]) -> None:
        self._folder = folder
        self._built_in = _PrefixLoader(
            {
                override_folder(manifest.parent.name): jinja2.FileSystemLoader(manifest.parent)
                for manifest in BUILT_IN.glob("*/target.yaml")
            }
        )
        self._own = _OwnLoader([folder] if folder else [], encoding="utf-8-sig")
        originals = _PrefixLoader({"faultbook": self._built_in})
        # The sandbox is slower, and only other people's templates need it.
        self._environment = (_Trusted if folder is None else _Sandbox)(
            loader=jinja2.ChoiceLoader([self._own, self._built_in, originals]),
            undefined=_Undefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,
        )
        self._environment.globals.update(shared)
        self._environment.filters.update(FILTERS)
        for name in self.own_names():
            if name.endswith(".jinja"):
                try:
                    self._check_blocks(name)
                except Exception as error:
                    self._raise_located(error, name, {})

    def own_names(self) -> list[str]:
        """The files in the user's folder, less the hidden ones."""
        return [name for name in self._own.list_templates() if "/." not in f"/{name}"]

    def check_overrides(self) -> None:
        """A misspelt override would otherwise do nothing, in silence."""
        known = [name for name in self._built_in.list_templates() if name.endswith(".jinja")]
        for name in self.own_names():
            if name not in known and not name.rpartition("/")[2].startswith("_"):
                hint = did_you_mean(name, known) or "start a helper's name with an underscore"
                raise FaultbookFailure(f"{self._folder}/{name} overrides no template; {hint}")

    def render(self, name: str, values: Mapping[str, Any]) -> str:
        try:
            return self._environment.get_template(name).render(values)
        except Exception as error:
            self._raise_located(error, name, values)

    def check_python(self, name: str, path: str, text: str) -> None:
        """A block with a wrong indent would otherwise show only when the code is imported."""
        if self._folder is None or not path.endswith(".py"):
            return
        folder = name.partition("/")[0]
        own = [each for each in self.own_names() if each.startswith(f"{folder}/")]
        if not own:
            return
        try:
            ast.parse(text)
        except SyntaxError as error:
            files = " or ".join(f"{self._folder}/{each}" for each in own)
            file, line = SourceFile(path, text.split("\n")), error.lineno or 1
            heading = f"{files} makes invalid Python at {path}:{line}: {error.msg}"
            raise FaultbookFailure("\n".join([heading, *_quoted_line(file, line)])) from None

    def holds(self, condition: str, values: Mapping[str, Any]) -> bool:
        return bool(self._environment.compile_expression(condition, False)(values))

    def _tree(self, name: str) -> nodes.Template:
        environment = self._environment
        source, file, _ = (environment.loader or self._own).get_source(environment, name)
        return environment.parse(source, name, file)

    def _check_blocks(self, name: str) -> None:
        """Jinja passes over a block that no parent has, so a misspelt one would do nothing."""
        tree = self._tree(name)
        parents = self._parents(name, tree)
        if not parents:
            return
        known = {block.name for each in parents.values() for block in each.find_all(nodes.Block)}
        blocks = list(tree.find_all(nodes.Block))
        nested = {inner.name for block in blocks for inner in block.find_all(nodes.Block)}
        # A block may also be defined only to be called, as `self.name()`.
        called = {call.attr for call in tree.find_all(nodes.Getattr) if call.node == _SELF}
        for block in blocks:
            if block.name not in known | nested | called:
                message = f"{next(iter(parents))} has no block `{block.name}`"
                choices = f"its blocks are {listed(sorted(known))}" if known else "it has no blocks"
                hint = did_you_mean(block.name, known) or choices
                raise self._failure(name, block.lineno, message, hint)

    def _parents(self, name: str, tree: nodes.Template) -> dict[str, nodes.Template]:
        """The templates that it extends, nearest first; none if a name is computed as it runs."""
        parents: dict[str, nodes.Template] = {}
        child = name
        while extends := tree.find(nodes.Extends):
            if not isinstance(extends.template, nodes.Const):
                return {}
            parent = extends.template.value
            if parent == name or parent in parents:
                hint = f'extend the original as "faultbook/{name}"'
                raise self._failure(name, extends.lineno, "this template extends itself", hint)
            try:
                tree = parents[parent] = self._tree(parent)
            except jinja2.TemplateNotFound:
                hint = did_you_mean(parent, self._environment.list_templates(["jinja"]))
                message = f"there is no template {parent}"
                raise self._failure(child, extends.lineno, message, hint) from None
            child = parent
        return parents

    def _raise_located(self, error: Exception, name: str, values: Mapping[str, Any]) -> NoReturn:
        """Name the last line of a user's template that ran."""
        if self._folder is None or isinstance(error, FaultbookFailure):
            raise error
        own = {(self._folder / each).resolve(): each for each in self.own_names()}
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, jinja2.TemplateSyntaxError):
            frames.append((error.filename or "", error.lineno))
        places = [(own.get(Path(file).resolve()), line) for file, line in frames]
        found, line = next((place for place in reversed(places) if place[0]), (name, 1))
        hint = _hint(error, ["error", *values, *self._environment.globals], values)
        raise self._failure(found or name, line or 1, _reason(error), hint) from error

    def _failure(self, name: str, line: int, reason: str, hint: str) -> FaultbookFailure:
        """Jinja knows lines, but no columns."""
        path = (self._folder or BUILT_IN) / name
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        file = SourceFile(str(path), text.split("\n") if text else [])
        lines = [f"{path}:{line}: the template failed: {reason}", *_quoted_line(file, line)]
        return FaultbookFailure("\n".join([*lines, f"  help: {hint}"] if hint else lines))


def _quoted_line(file: SourceFile, line: int) -> list[str]:
    """That line as a diagnostic shows it, or nothing if the file lacks it."""
    return [text for _, text in excerpt(Span(file, line - 1, 0, line, 0), "error")[:1]]


def _reason(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no template {error.name}"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text"
    if isinstance(error, jinja2.TemplateError):
        return str(error.message).replace("'dict object' has no attribute", "there is no key")
    return f"{type(error).__name__}: {error}"


def _hint(error: Exception, names: list[str], values: Mapping[str, Any]) -> str:
    quoted = re.findall(r"'([^']+)'", str(error))
    if not isinstance(error, jinja2.UndefinedError) or not quoted:
        return ""
    if quoted[-1].startswith("x-"):
        return f'where only some have it, use `.get("{quoted[-1]}")`'
    entries = [values.get("error", {}), *values.get("errors", ())[:1]]
    return did_you_mean(quoted[-1], names if len(quoted) == 1 else [k for e in entries for k in e])
