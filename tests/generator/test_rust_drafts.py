"""`init --from error.rs`."""

import pytest
import yaml

THISERROR = r"""
/// What the store fails with.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The key is unknown.
    ///
    /// Nothing was changed.
    #[error("no key {0:?} in {{{1}}}")]
    Missing(String, u32),
    #[error("{size:#06x} is {ratio:.1} of {} in \"{}\"\u{21}", .limits.max, .path.display())]
    TooLarge { size: usize, ratio: f64, limits: Limits, path: PathBuf },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[cfg(feature = "json-rpc")]
    #[error(r#"bad "{type}": {cause}"#)]
    Json {
        /// What was read.
        r#type: Option<Vec<&'static str>>,
        #[source]
        cause: serde_json::Error,
        backtrace: std::backtrace::Backtrace,
    },
    #[cfg(unix)]
    #[deprecated(since = "1.0", note = "Use Missing.")]
    #[error("closed \
             for good")]
    Closed,
}

#[cfg(test)]
mod tests {
    #[derive(Error)]
    enum Other { #[error("x")] X }
}
"""
SNAFU = """
#[derive(Debug, Snafu)]
pub enum Error {
    #[snafu(display("cannot open {}: {source}, {location}", path.display()))]
    Open { path: Box<Path>, source: io::Error, #[snafu(implicit)] location: snafu::Location },
    /// The table {name} is locked
    Locked { name: Cow<'static, str> },
    #[snafu(display("from {source}"))]
    Copy { #[snafu(source(false))] source: String },
    #[snafu(transparent)]
    Inner { source: InnerError },
    Bare,
}
#[derive(Debug, Snafu)]
enum InnerError { Bare { sizes: HashMap<String, (u8, bool)>, data: Vec<u8> } }
"""


def drafted(project, command, source):
    project.write("error.rs", source)
    status, output, _ = command("init", "catalog.yaml", "--from", "error.rs")
    assert status == 0
    return project.build(), output, yaml.safe_load((project.folder / "catalog.yaml").read_text())


def test_thiserror(project, command):
    errors, notes, draft = drafted(project, command, THISERROR)
    assert [*draft["errors"]] == ["Missing", "TooLarge", "Io", "Json", "Closed"]
    assert errors.StoreError.__doc__ == "What the store fails with."
    assert draft["errors"]["Missing"]["doc"] == "The key is unknown.\n\nNothing was changed."
    assert str(errors.Missing("k", 3)) == "no key 'k' in {3}"
    assert str(errors.TooLarge(255, 12.25, "", "a", text="9")) == '0x00ff is 12.2 of 9 in "a"!'
    with pytest.raises(errors.Io, match="disk"), errors.converting():
        raise OSError("disk")
    assert draft["errors"]["Json"] == {
        "message": 'bad "{type}": {source}',
        "source": "Exception",
        "feature": "json_rpc",
        "fields": {"type": {"type": "list[str] | None", "doc": "What was read."}},
    }
    assert draft["errors"]["Closed"] == {"message": "closed for good", "deprecated": "Use Missing."}
    for lost in ("`Limits`", "`.limits.max`", "`serde_json::Error`", "backtrace", "`cfg(unix)`"):
        assert lost in notes


def test_snafu(project, command):
    errors, notes, draft = drafted(project, command, SNAFU)
    opened = errors.Open("a", OSError("no"), location=errors.Location("f", 1))
    assert [*map(str, [opened, errors.Locked("t"), errors.Copy("s"), errors.Bare()])] == [
        *("cannot open a: no, f:1", "The table t is locked", "from s", "Bare"),
    ]
    assert draft["errors"]["Inner"]["source"] == {"type": "InnerError", "convert": True}
    assert draft["errors"]["InnerBare"]["fields"] == {
        "sizes": "dict[str, tuple[int, bool]]",
        "data": "bytes",
    }
    assert "InnerBare: its name, as `Bare` is taken" in notes


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("enum Plain { A }", "has no type that derives"),
        ("\nenum E { A(, }", "error.rs:2: this is not"),
    ],
)
def test_a_file_with_nothing_to_draft(project, command, source, fault):
    (project.folder / "error.rs").write_text(source)
    status, _, errors = command("init", "--from", "error.rs")
    assert (status, fault in errors, (project.folder / "catalog.yaml").exists()) == (2, True, False)


def test_each_placeholder_shows_its_own_field(project, command):
    source = """
        #[derive(Error)]
        enum Failure {
            #[error("{self_id} {_x} {x} {:.*}", 2, .ratio)]
            Names { self_id: u8, _x: u8, x: u8, ratio: f32 },
            #[error("after {0:?} on {1:?}")]
            Slow(Duration, String),
        }
        #[derive(Snafu)]
        struct Opaque(Box<Failure>);
    """
    errors, _, _ = drafted(project, command, source)
    slow = errors.Slow("5s", "db")
    assert str(errors.Names(1, 2, 3, 0.25)) == "1 2 3 0.25"
    assert str(slow) == str(errors.Opaque(slow)) == "after 5s on 'db'"


def test_a_source_in_an_option_may_be_left_out(project, command):
    source = """
        #[derive(Error)]
        enum Failure {
            #[error("lost")]
            Lost { source: Option<std::io::Error> },
        }
    """
    errors, _, draft = drafted(project, command, source)
    assert draft["errors"]["Lost"]["source"] == {"type": "OSError", "optional": True}
    assert errors.Lost().source is None
