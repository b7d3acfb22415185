"""Nothing private reaches an outlet that the manual calls safe."""

import copy
import json
import logging
import pickle
import random
import threading
import traceback
import weakref
from collections import UserDict, deque
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
import pytest
import yaml

from faultbook.diagnostics import CatalogFailure

# No outlet may show the first. The second is for operators, and no client may see it.
SECRET, PRIVATE, PUBLIC = "SECRET-CANARY", "PRIVATE-CANARY", "public-value"


class Model(pydantic.BaseModel):
    name: str = PUBLIC
    password: str = pydantic.Field(SECRET, repr=False)


@dataclass
class Record:
    held: object
    password: str = field(default=SECRET, repr=False)


class Opaque:
    def __init__(self, held):
        self.held = held

    def __repr__(self):
        return f"Opaque({self.held!r})"


class TaskError(Exception):
    pass


def through_ray(error):
    """What Ray hands to the caller of a task that raised `error`."""

    class Proxy(TaskError, type(error)):
        def __init__(self, cause):
            self.cause = cause
            self.args = (cause,)

        def __getattr__(self, name):
            return getattr(self.cause, name)

        def __str__(self):
            return f"Traceback (pid=7, ip={PRIVATE})"

        def __reduce__(self):
            return through_ray, (self.cause,)

    return Proxy(error)


def wired(error, reader):
    return reader.from_dict(json.loads(json.dumps(error.to_dict())))


def random_catalog(rng):
    def template(names):
        shown = rng.sample(names, rng.randint(1, len(names)))
        forms = {name: ["", "!r", "!s:>9", *[":and"] * 3 * ("notes" in name)] for name in shown}
        return " ".join(f"{{{name}{rng.choice(forms[name])}}}" for name in shown)

    def fields(prefix):
        held = rng.choice(["Any", "object", "Exception", "Error", "list[Any]", "dict[str, Any]"])
        header = {"header": f"X-{prefix}"} if rng.random() < 0.5 else {}
        return {
            f"{prefix}public": {"type": "str", **header},
            f"{prefix}secret": {"type": "str", "sensitive": True},
            f"{prefix}inner": {"type": rng.choice(["str", "Any"]), "internal": True},
            f"{prefix}held": {"type": held, **({"header": "X-Held"} if header else {})},
            f"{prefix}notes": {"type": rng.choice(["list[Note]", "list[Folder]"])},
        }

    note = fields("")
    del note["notes"]
    note = {name: {k: v for k, v in each.items() if k != "header"} for name, each in note.items()}
    types = {
        "Note": {"fields": note, "message": template([*note])},
        "Folder": {"fields": {"notes": "dict[str, Note]", "inner": note["inner"]}},
    }
    errors, boundaries = {}, {}
    for n in range(6):
        body = errors[f"E{n}"] = {"fields": fields(""), "http": rng.choice([400, 500])}
        body |= {"code": f"C{n}"} if rng.random() < 0.7 else {}
        names = [*body["fields"]]
        for key, value in (("source", "Exception"), ("location", True)):
            if rng.random() < 0.6:
                body[key] = value
                names.append(key)
        body |= {"detail": template(["public", "held", "notes"])} if rng.random() < 0.3 else {}
        body["help"], kind = template(names), rng.choice(["message"] * 3 + ["freeform", "wrapper"])
        if kind == "freeform":
            body |= {"freeform": True, "bases": [rng.choice(["OSError", "KeyError"])]}
            continue
        body["args"] = rng.choice(["message", "fields"])
        if kind == "wrapper":
            body |= {"transparent": True, "source": "Exception"}
            continue
        body["fields"]["reason"] = "str"
        body["message"] = "{reason} " + template(names)
        own = fields("own_")
        text = template([*own, *names])
        body["cases"] = {"Case": {"message": text, "help": template([*own]), "fields": own}}
        errors[f"Child{n}"] = {"parents": f"E{n}", "fix": {"reason": template(names)}}
        texts = {
            "public": rng.choice(["{source}", "{source!r}"]),
            "reason": rng.choice(["{inner} {held}", "{notes:or}"]),
        }
        given = {"secret": "str", "inner": body["fields"]["inner"]["type"], "held": "object"}
        given["notes"] = body["fields"]["notes"]["type"]
        target = {"error": f"E{n}", "with": texts}
        boundaries[f"into{n}"] = {"from": ["Exception", "Error"], "to": target, "fields": given}
    output = {"helpers": ["problem", "telemetry"], "docs": False, "tests": False}
    return {"output": output, "types": types, "errors": errors, "boundaries": boundaries}


def older(catalog, has_types):
    """The catalog as it was before its cases and its children, and before `inner` was internal."""
    errors, types = {}, {}
    for name, body in catalog["types"].items() if has_types else ():
        types[name] = body | {"fields": body["fields"] | {"inner": "Any"}}
    for name, body in catalog["errors"].items():
        if "fields" in body and name != "E5":
            kept = {key: body[key] for key in body.keys() & {"code", "http", "source"}}
            fields = (
                body["fields"]
                | {"inner": "Any"}
                | ({} if has_types else {"notes": {"type": "Any"}})
            )
            shown = " ".join(f"{{{key}}}" for key in sorted(fields))
            errors[name] = kept | {"fields": dict(sorted(fields.items())), "message": shown}
    return {"output": catalog["output"], "types": types, "errors": errors}


class Journey:
    """Makes errors, and takes them through one random step after another."""

    def __init__(self, rng, catalogs):
        self.rng, self.catalogs, self.steps = rng, catalogs, []

    def made(self, inside):
        rng = self.rng
        package, catalog = rng.choice(list(self.catalogs.items()))
        name, body = rng.choice(list(catalog["errors"].items()))
        cls, declared = getattr(package, name), catalog["errors"][body.get("parents", name)]
        names = [*declared["fields"]]
        if "cases" in body and rng.random() < 0.6:
            cls, names = cls.Case, [*names, *body["cases"]["Case"]["fields"]]
        if hasattr(cls.__dict__.get("reason"), "fill"):
            names.remove("reason")
        values = {"public": PUBLIC, "reason": PUBLIC, "secret": SECRET, "inner": PRIVATE}
        values |= {"inner": PUBLIC} if package.__name__ == "old" else {}
        given = {n: values.get(n.removeprefix("own_")) or self.holder(inside) for n in names}
        fields = declared["fields"] | body.get("cases", {"Case": {"fields": {}}})["Case"]["fields"]
        given |= {n: self.notes(package, fields[n]["type"], inside) for n in names if "notes" in n}
        given |= {"source": inside} if "source" in declared else {}
        given |= {"location": package.Location(PRIVATE, 1)} if "location" in declared else {}
        args = rng.choice([(PUBLIC,), (2, "gone", PRIVATE), (inside,)]) * ("freeform" in body)
        self.steps.append(f"{package.__name__}.{cls.__qualname__}")
        return cls(*args, **given)

    def notes(self, package, kind, inside):
        package = package if hasattr(package, "Note") else __import__("new")
        inner = PUBLIC if package.__name__ == "old" else PRIVATE
        held = self.rng.choice([inside, (inside,), PUBLIC, PUBLIC])
        note = package.Note(public=PUBLIC, secret=SECRET, inner=inner, held=held)
        return [package.Folder(notes={"a": note}, inner=inner) if "Folder" in kind else note]

    def holder(self, inside):
        key = inside
        if self.rng.random() < 0.4:
            package = self.rng.choice(list(self.catalogs))
            [inside] = self.notes(package, self.rng.choice(["Note", "Folder"]), PUBLIC)
            key = key if hasattr(inside, "notes") else inside
        plain = [inside, [inside], {"key": (inside,)}, {key: 1}, Record(inside), Opaque(inside)]
        return self.rng.choice([*plain, [Model()], [inside, threading.Lock()], PUBLIC])

    def converted(self, error):
        package, catalog = self.rng.choice(list(self.catalogs.items()))
        if not catalog.get("boundaries"):
            return error
        name, body = self.rng.choice(list(catalog["boundaries"].items()))
        notes = self.notes(package, body["fields"]["notes"], error)
        boundary = getattr(package, name)(SECRET, PRIVATE, self.holder(error), notes)
        with pytest.raises(tuple(each.Error for each in self.catalogs)) as caught, boundary:
            raise error
        return caught.value

    def step(self, error):
        rng, reader = self.rng, self.rng.choice(list(self.catalogs))
        steps = {
            "wrap": lambda: self.made(error),
            "group": lambda: self.made(ExceptionGroup(PRIVATE, [error, ValueError(PRIVATE)])),
            "boundary": lambda: self.converted(error),
            "ray": lambda: error if isinstance(error, TaskError) else through_ray(error),
            "pickle": lambda: pickle.loads(pickle.dumps(error)),
            "copy": lambda: copy.copy(error),
            "wire": lambda: wired(error, reader),
            "problem": lambda: reader.from_problem(self.owner(error).to_problem(error)),
            "trusted": lambda: reader.from_problem(
                self.owner(error).to_problem(error, internal=True)
            ),
        }
        name = rng.choice(list(steps))
        self.steps.append(f"{name} ({reader.__name__})")
        return steps[name]()

    def owner(self, error):
        return next(each for each in self.catalogs if isinstance(error, each.Error))


def for_operators(package, error):
    record = logging.LogRecord("", 0, "", 0, "%s %r", (error, error), None)
    texts = [record.getMessage(), error.args, getattr(error, "help", None)]
    texts += traceback.format_exception(error)
    return repr([*texts, error.to_dict(), package.otel_attributes(error)])


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_no_canary_gets_out(project, seed):
    rng = random.Random(seed)
    catalog = random_catalog(rng)
    versions = {"new": catalog, "old": older(catalog, seed % 2), "other": random_catalog(rng)}
    for name, each in versions.items():
        project.generate(yaml.safe_dump({"package": name, **each}, sort_keys=False))
    project.build()
    catalogs = {__import__(name): each for name, each in versions.items()}
    seen = {"client": 0, "operator": 0}
    for _ in range(250):
        journey = Journey(rng, catalogs)
        error = journey.made(OSError(2, PRIVATE, PRIVATE))
        for _ in range(5):
            error = journey.step(error)
            package = journey.owner(error)
            client = json.dumps([package.to_problem(error), package.http_headers(error)])
            operator = for_operators(package, error)
            assert PRIVATE not in client, (journey.steps, client)
            assert SECRET not in client + operator, (journey.steps, client, operator)
            seen["client"] += PUBLIC in client
            seen["operator"] += PRIVATE in operator
    # Hiding everything would pass too.
    assert min(seen.values()) > 500


def test_an_exception_is_found_at_any_depth(project):
    demo = project.build("errors: {A: {message: '{held}', fields: {held: Any}}}")
    for inside, is_shown in [(PUBLIC, True), (ValueError(PUBLIC), False)]:
        for _ in range(20):
            inside = Opaque(inside)
        assert (PUBLIC in json.dumps(demo.to_problem(demo.A(inside)))) is is_shown


def test_a_workers_traceback_stays_out(project):
    demo = project.build("""
        errors:
          Quota: {message: "{user} used {used}", http: 429, fields: {user: str, used: int}}
          Failed: {message: "failed since {cause}", fields: {cause: str}}
    """)
    quota, failed = through_ray(demo.Quota("ann", 3)), through_ray(demo.Failed("disk"))
    assert demo.to_problem(quota)["detail"] == quota.to_dict()["message"] == "ann used 3"
    assert demo.to_problem(failed)["fields"] == failed.to_dict()["fields"] == {"cause": "disk"}
    assert type(wired(quota, demo)) is demo.Quota


def test_a_subclass_travels_under_the_declared_name(project):
    demo = project.build("errors: {Plain: {message: '{n}', fields: {n: int}}}")
    assert type(wired(type("Mine", (demo.Plain,), {})(1), demo)) is demo.Plain


@pytest.mark.parametrize("name", ["detail", "message"])
def test_a_field_that_sentry_takes_for_the_text_is_no_secret(project, name):
    text = f"errors: {{A: {{message: m, fields: {{{name}: {{type: str, sensitive: true}}}}}}}}"
    [warning] = project.generate(text).warnings
    assert "Sentry" in warning.message


def test_a_secret_that_a_builtin_base_prints_is_refused(project):
    fields = "{text: {type: str, sensitive: true}}"
    with pytest.raises(CatalogFailure, match="`SyntaxError` prints its `text`"):
        project.generate(f"errors: {{A: {{message: m, bases: SyntaxError, fields: {fields}}}}}")


def test_another_services_problem_is_not_passed_on(project):
    demo = project.build("errors: {A: {message: m}}")
    body = {"title": "No", "status": 401, "detail": "key sk-1 is revoked", "fields": {"k": "sk-1"}}
    error = demo.from_problem(body | {"help": "Renew sk-1.", "code": "sk-1", "error": "sk-1"})
    assert (str(error), demo.http_status(error)) == ("key sk-1 is revoked", 401)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert demo.to_problem(each)["status"] == 502
    assert "sk-1" not in json.dumps([demo.to_problem(error), demo.to_problem(wired(error, demo))])


class Pair(NamedTuple):
    first: object
    second: int = 2


class Outer(pydantic.BaseModel, extra="allow"):
    held: Any = None


HOLDERS = {
    "model": lambda inside: Outer(held=inside),
    "extra member": lambda inside: Outer(more=inside),
    "root model": pydantic.RootModel[Any],
    "dataclass": Record,
    "list": lambda inside: [1, inside],
    "subclass of list": lambda inside: type("Own", (list,), {})([inside]),
    "tuple": lambda inside: (inside,),
    "named tuple": Pair,
    "deque": lambda inside: deque([inside]),
    "dict": lambda inside: {"key": inside, 2: inside},
    "mapping": lambda inside: UserDict(key=inside),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_what_no_repr_shows_stays_out_wherever_a_model_holds_it(project, holder):
    demo = project.build(
        "output: {helpers: [problem]}\nerrors: {A: {message: m, fields: {held: Any}}}"
    )
    for inside in Model(), Record(PUBLIC):
        error = demo.A(Outer(held=HOLDERS[holder](inside)))
        for sent in map(json.dumps, (error.to_dict(), demo.to_problem(error))):
            assert PUBLIC in sent and SECRET not in sent


class Frozen(pydantic.BaseModel, frozen=True):
    name: str = PUBLIC
    password: str = pydantic.Field(SECRET, repr=False, serialization_alias="passWord")


SERIALIZERS = {
    "a list": list,
    "a dict": lambda held: {"first": next(iter(held))},
    "dumps": lambda held: [each.model_dump() for each in held],
    "dumps by alias": lambda held: [each.model_dump(by_alias=True) for each in held],
}


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("container", [list, set])
def test_a_serializer_of_the_model_uncovers_nothing(project, container, serializer):
    class Team(pydantic.BaseModel):
        held: Annotated[Any, pydantic.PlainSerializer(lambda v: SERIALIZERS[serializer](v))]

    demo = project.build("errors: {A: {message: m, fields: {held: Any}}}")
    error = demo.A(Team(held=container([Frozen()])))
    for sent in map(json.dumps, (error.to_dict(), demo.to_problem(error))):
        assert PUBLIC in sent and SECRET not in sent


def test_a_model_that_is_a_key_uncovers_nothing(project):
    """Some versions of pydantic write such a key as text, and others fail."""
    demo = project.build("errors: {A: {message: m, fields: {held: Any}}}")
    error = demo.A(Outer(held={Frozen(): 1}))
    for sent in map(json.dumps, (error.to_dict(), demo.to_problem(error))):
        assert SECRET not in sent


def test_a_name_that_one_model_hides_is_kept_where_another_shows_it(project):
    demo = project.build("errors: {A: {message: m, fields: {held: Any}}}")
    error = demo.A(Outer(held=[Model(), {"password": "is too short"}]))
    assert error.to_dict()["fields"]["held"] == {
        "held": [{"name": PUBLIC}, {"password": "is too short"}]
    }


def test_a_model_that_holds_itself_twice_is_cut_at_once(project):
    demo = project.build("errors: {A: {message: m, fields: {held: Any}}}")
    model = Outer()
    model.held = [model, model, 1]
    assert demo.A(model).to_dict()["fields"] == {"held": {"held": [1]}}


@dataclass
class Masked:
    card: str = PRIVATE

    def __repr__(self):
        return "Masked(card='***')"


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_client_sees_nothing_that_a_hand_written_repr_masks(project, holder):
    demo = project.build(
        "output: {helpers: [problem]}\nerrors: {A: {message: m, fields: {held: Any}}}"
    )
    assert demo.A(Masked()).to_dict()["fields"] == {"held": {"card": PRIVATE}}
    for error in demo.A(Masked()), demo.A(Outer(held=HOLDERS[holder](Masked()))):
        for each in error, demo.from_dict(error.to_dict()):
            assert demo.to_problem(each)["fields"] == {"held": "<redacted>"}


def test_a_client_sees_no_exception_in_an_array(project):
    demo = project.build(
        "output: {helpers: [problem]}\nerrors: {A: {message: '{held}', fields: {held: Any}}}"
    )
    results = np.array([1, OSError(PRIVATE)])
    for held in results, Opaque(results):
        assert PRIVATE not in json.dumps(demo.to_problem(demo.A(held)))
    assert demo.to_problem(demo.A(np.array([1, None])))["detail"] == "[1 None]"


class Failing(pydantic.BaseModel):
    @pydantic.computed_field
    def total(self) -> int:
        raise ValueError(SECRET)


class Detached(dict):
    def items(self):
        raise RuntimeError(SECRET)


UNWRITABLE = {
    "a set of frozen models": lambda: Outer(held={Frozen()}),
    "a computed field that fails": Failing,
    "a dict that cannot be read": Detached,
    "a proxy of what is gone": lambda: weakref.proxy(Opaque(1)),
}


@pytest.mark.parametrize("kind", UNWRITABLE)
def test_a_value_that_cannot_be_written_becomes_a_placeholder(project, kind):
    fields = "{held: 'list[dict[object, Any]]', count: int}"
    demo = project.build(
        f"output: {{helpers: [problem]}}\nerrors: {{A: {{message: m, fields: {fields}}}}}"
    )
    value = UNWRITABLE[kind]()
    error = demo.A([value, {}], 2)
    data = error.to_dict()
    assert data["fields"] == {"held": [f"<unprintable {type(value).__name__}>", {}], "count": 2}
    assert demo.to_problem(error)["fields"] == {"held": ["<redacted>", {}], "count": 2}
    assert demo.from_dict(data).count == pickle.loads(pickle.dumps(demo.A(value, 2))).count == 2
