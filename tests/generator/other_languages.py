"""The wire cases in TypeScript and in Rust, and SARIF. `make test-example` runs this."""

import json
import re
import struct
import subprocess
from pathlib import Path

import jsonschema
import pytest

from faultbook.describe import entries_of

NODE_MODULES = Path(__file__).parents[2] / "examples/service/node_modules"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

READER = """
import { CatalogException, isAuthError, isObject, readError, type CatalogError } from "./errors.js";

function spelt(_: string, value: unknown): unknown {
  if (typeof value !== "number" || isFinite(value)) return value;
  return isNaN(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

async function main(bodies: string[]): Promise<void> {
  for (const body of bodies) {
    const error: CatalogError = await readError(new Response(body, { status: 502 }));
    const thrown = new CatalogException(error);
    const user = isAuthError(error) ? error.fields.user : null;
    const more = { user, isObject: isObject(error), thrown: (thrown as Error).message };
    console.log(JSON.stringify({ ...error, ...more }, spelt));
  }
  const used = new Response("{}", { status: 500 });
  await used.text();
  console.log(JSON.stringify(await readError(used)));
}
"""
ESLINT = """
import typescript from "typescript-eslint";
const languageOptions = { parserOptions: { projectService: true } };
export default [...typescript.configs.recommendedTypeChecked, { languageOptions }];
"""


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, (result.stdout + result.stderr)[:3000]
    return [json.loads(line) for line in result.stdout.split("\n") if line]


def compile_typescript(project, *files):
    options = {"strict": True, "noUncheckedIndexedAccess": True, "noUnusedLocals": True}
    options |= {"exactOptionalPropertyTypes": True, "target": "es2020", "module": "nodenext"}
    project.write("tsconfig.json", json.dumps({"compilerOptions": options, "files": files}))
    run(NODE_MODULES / ".bin/tsc", cwd=project.folder)


def test_typescript_reads_what_python_reads(wire_project, wire, wire_cases):
    sent = wire_cases.texts(wire)
    proxies = ["<html>502 Bad Gateway</html>", "", "[]", '"text"', "null"]
    bodies = json.dumps([text for text, _ in sent] + proxies)
    wire_project.write("generated/web/main.ts", f"{READER}\nvoid main({bodies});")
    compile_typescript(wire_project, "generated/web/main.ts")
    *results, unreadable = run("node", "generated/web/main.js", cwd=wire_project.folder)
    for (text, name), got in zip(sent, results[: len(sent)], strict=True):
        error, body = wire_cases.read(wire, text), json.loads(text)
        assert (got["message"], got["thrown"], got["poisoned"]) == (
            str(error),
            str(error),
            error.poisoned,
        )
        if name == "Counted" and abs(error.n) >= 2**53:
            # No `number` holds it, so it must not pass for one.
            assert (got["error"], got["name"]) == ("(unknown)", name)
            assert got["fields"] == {"n": str(error.n)}
            continue
        assert (got["error"], got["code"]) == (name or "(unknown)", error.code), text
        assert got.get("case") == getattr(error, "case", None)
        assert got["retryable"] == wire.is_retryable(error)
        assert (got["user"], got["isObject"]) == (getattr(error, "user", None), False)
        is_problem = "message" not in body and body.get("case") != "Newer"
        ours = wire.to_problem(error) if is_problem else error.to_dict()
        assert got["fields"] == (ours if name else body).get("fields", {}), text
    for got in results[len(sent) :]:
        assert (got["error"], got["status"], got["message"]) == ("(unknown)", 502, "HTTP 502")
    assert (len(results), unreadable["status"]) == (len(sent) + len(proxies), 500)


def test_typescript_compiles_to_es5(wire_project):
    options = ["--ignoreConfig", "--ignoreDeprecations", "6.0", "--strict", "--noEmit"]
    options += ["--target", "es5", "--lib", "es5", "generated/web/errors.ts"]
    run(NODE_MODULES / ".bin/tsc", *options, cwd=wire_project.folder)


def test_typescript_eslint_finds_nothing(wire_project):
    lean = "package: lean\noutput: {dir: lean, targets: {typescript: .}}\n"
    lean += "errors: {Promise: {message: m}}"
    wire_project.run("faultbook", "generate", wire_project.write("lean.yaml", lean))
    files = ["generated/web/errors.ts", "lean/errors.ts"]
    compile_typescript(wire_project, *files)
    (wire_project.folder / "node_modules").symlink_to(NODE_MODULES)
    wire_project.write("eslint.config.mjs", ESLINT)
    run(NODE_MODULES / ".bin/eslint", "--max-warnings", "0", *files, cwd=wire_project.folder)


class Rust:
    """Spells a Python value in Rust, as the manual says that it is."""

    def __init__(self, data):
        self.entries = entries_of(data) | {each["name"]: each for each in data["types"]}

    def error(self, error):
        name = type(error).__name__
        entry, members = self.entries[type(error).__qualname__], []
        given = {f["name"]: self.member(error, f) for f in entry["fields"] if f["role"] != "fixed"}
        if self.entries[name]["cases"]:
            members.append(given.pop("host"))
            case = f"{name}Case::{error.case or 'Other'} {{ {', '.join(given.values())} }}"
            given = {"case": f"case: {case}"}
        members += [f"message: {self.text(str(error))}"] * entry["freeform"]
        return f"Error::{name} {{ {', '.join([*members, *given.values()])} }}"

    def member(self, owner, field):
        name = {"type": "r#type", "self": "self_"}.get(field["name"], field["name"])
        return f"{name}: {self.value(getattr(owner, field['attribute']), field['tree'])}"

    def text(self, text):
        return '"' + "".join(f"\\u{{{ord(char):x}}}" for char in text) + '".into()'

    def value(self, value, tree):
        kind, args = tree["kind"], tree["args"]
        if type(value).__name__ == "Location":
            return f"Location {{ file: {self.text(value.file)}, line: {value.line} }}"
        if kind == "union":
            return "None" if value is None else f"Some({self.value(value, args[0])})"
        if isinstance(value, BaseException):
            return (
                f"Box::new({self.error(value)})"
                if hasattr(value, "code")
                else self.text(str(value))
            )
        match kind:
            case "enum":
                member = "".join(map(str.capitalize, value.name.split("_")))
                return f"{tree['name']}::{member.replace('Self', 'Self_')}"
            case "record":
                members = [self.member(value, f) for f in self.entries[tree["name"]]["fields"]]
                return f"{tree['name']} {{ {', '.join(members)} }}"
            case "list" | "set":
                return f"[{', '.join(self.value(item, args[0]) for item in value)}].into()"
            case "tuple":
                return f"({', '.join(map(self.value, value, args))})"
            case "dict":
                pairs = [
                    f"({self.value(k, args[0])}, {self.value(v, args[1])})"
                    for k, v in value.items()
                ]
                return f"[{', '.join(pairs)}].into()"
            case "float":
                return f"f64::from_bits({struct.unpack('Q', struct.pack('d', value))[0]})"
            case "bytes":
                return f"vec!{list(value)}"
        return json.dumps(value) if kind in ("int", "bool") else self.text(str(value))


def test_rust_shows_and_sends_what_python_does(wire_project, wire, wire_cases):
    rust = Rust(json.loads((wire_project.out / "docs/errors.json").read_text()))
    errors = wire_cases.errors(wire)
    source = """
        mod errors;
        use errors::*;

        #[allow(deprecated)]
        fn main() {
            for error in [%s] {
                let source = std::error::Error::source(&error).map(|each| each.to_string());
                let debug = format!("{error:?}{error:#?}");
                let shown = [error.to_string(), debug, source.unwrap_or_default()];
                let policy = [error.is_retryable(), error.is_poisoned(), error.is_auth_error()];
                let bytes: Vec<_> = shown.iter().map(|text| text.as_bytes()).collect();
                println!("[{}, {bytes:?}, {policy:?}, {}]", error.to_json(), error.http_status());
            }
        }
    """
    folder = wire_project.write(
        "generated/rs/main.rs", source % ",\n".join(map(rust.error, errors))
    ).parent
    run("rustc", "--edition", "2021", "-D", "warnings", "main.rs", cwd=folder)
    for error, (sent, shown, policy, http) in zip(errors, run("./main", cwd=folder), strict=True):
        text, debug, cause = (bytes(each).decode() for each in shown)
        assert (text, cause) == (str(error), str(error.__cause__ or ""))
        assert json.dumps(sent) == json.dumps(error.to_dict())
        assert type(wire.from_dict(sent)) is type(error)
        assert policy == [
            wire.is_retryable(error),
            error.poisoned,
            isinstance(error, wire.AuthError),
        ]
        assert http == wire.http_status(error)
        assert debug.startswith(type(error).__name__)
        assert "hunter2" not in debug + text + json.dumps(sent)


@pytest.mark.parametrize(
    "errors", ["{}", "{mod: {message: '{fn}', fields: {fn: int}, doc: \"a\\n\\u202eb\"}}"]
)
@pytest.mark.parametrize("edition", ["2015", "2021"])
def test_a_small_catalog_is_a_library_with_no_warning(project, errors, edition):
    project.generate(f"output: {{targets: {{rust: rs}}}}\nerrors: {errors}")
    options = ["--edition", edition, "--crate-type", "lib", "--emit", "metadata", "-D", "warnings"]
    run("rustc", *options, "generated/rs/errors.rs", cwd=project.folder)


def test_the_manual_on_rust(project):
    page = (Path(__file__).parents[2] / "docs/generator/rust.md").read_text()
    for title, text in re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```', page):
        project.write(title, text)
    project.generate()
    run("rustc", "--edition", "2021", "-D", "warnings", "main.rs", cwd=project.folder)
    assert subprocess.check_output(["./main"], text=True) in page


def test_sarif_fits_its_schema(project, command):
    schema = json.loads(
        next(NODE_MODULES.glob("@microsoft/jest-sarif/**/sarif-2.1.0*.json")).read_text()
    )
    project.catalog("errors: {A: {message: m}}")
    project.catalog("errors: {B: {message: m}}", "newer.yaml")
    project.catalog("errors: {A: {message: m, code: X}, B: {message: m, code: X}}", "bad one.yaml")
    project.write("code.py", "raise ValueError")
    commands = [["lint"], ["diff", "catalog.yaml", "newer.yaml"], ["generate", "--check"]]
    counts = []
    for arguments in (*commands, ["generate", project.folder / "bad one.yaml"], ["generate"]):
        document = json.loads(command(*arguments, "--format", "sarif")[1])
        jsonschema.validate(document, schema, format_checker=jsonschema.FormatChecker())
        counts.append(bool(document["runs"][0]["results"]))
    assert counts == [True, True, True, True, False]
