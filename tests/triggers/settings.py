"""Scenarios for options and environment variables with values that they cannot take."""

import io
import sys

from faultbook_llm import Registry, load, open_device
from faultbook_llm.cli.quantize import Format, quantize
from faultbook_llm.cli.run import run
from faultbook_llm.cli.serve import serve
from faultbook_llm.cli.sizes import parse_size
from faultbook_llm.serve.settings import Settings
from support.checkpoints import FIXTURES, LLAMA, byte_tokenizer


def trigger_invalid_setting__up_to():
    open_device("cpu", threads=0)


def trigger_invalid_setting__one_of(monkeypatch):
    monkeypatch.setenv("FAULTBOOK_CPU_ISA", "avx512")
    open_device("cpu")


def trigger_invalid_setting__either():
    Settings(generation_config="always")


def trigger_invalid_setting__positive():
    load(LLAMA, "cpu", max_context=0)


def trigger_invalid_setting__size():
    parse_size("plenty")


def trigger_invalid_setting__seconds():
    Settings(client_timeout=0)


def trigger_invalid_setting__step_timeout():
    load(LLAMA, "cpu", supervised=True, step_timeout=0)


def trigger_invalid_setting__needs_supervision():
    load(LLAMA, "cpu", step_timeout=10)


def trigger_invalid_setting__open_device(cpu):
    load(LLAMA, cpu, supervised=True)


def trigger_invalid_setting__not_model():
    Registry().add_model("tiny", LLAMA)


def trigger_invalid_setting__not_key():
    Registry().model(["tiny"])


def trigger_invalid_setting__fixed_for_nv_fp4(tmp_path):
    quantize(str(LLAMA), out=tmp_path / "out", layout=Format.nvfp4, bits=8)


def trigger_invalid_setting__schema_file(tmp_path):
    run(str(LLAMA), "Hello", json_schema=tmp_path / "absent.json")


def trigger_invalid_setting__system_with_raw():
    run(str(LLAMA), "Hello", raw=True, system="Be brief.")


def trigger_invalid_setting__no_prompt(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    run(str(LLAMA))


def trigger_invalid_setting__origin():
    Settings(cors_origins=("example.com",))


def trigger_invalid_setting__empty_api_key():
    Settings(api_keys=("",))


def trigger_invalid_setting__unsendable_api_key():
    Settings(api_keys=("two words",))


def trigger_invalid_setting__no_api_key():
    serve([str(LLAMA)], host="0.0.0.0", port=0)


def trigger_invalid_setting__unused_name():
    serve([str(LLAMA)], name=["first", "second"])


def trigger_invalid_setting__same_id():
    serve([str(LLAMA)] * 2)


def trigger_invalid_setting__draft_size():
    load(LLAMA, "cpu", draft=FIXTURES / "llama-odd-shapes")


def trigger_invalid_setting__draft_tokens(checkpoint):
    small = checkpoint("smollm3").with_tokenizer()
    small.write("tokenizer.json", byte_tokenizer(image_token=True))
    load(checkpoint().with_tokenizer(), "cpu", draft=small)


def trigger_invalid_setting__piped_too_long(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("word " * 10_000_000))
    run(str(LLAMA))


def trigger_invalid_setting__text_encoding(tmp_path):
    (tmp_path / "notes.txt").write_text("A café's menu", encoding="cp1252")
    quantize(str(LLAMA), out=tmp_path / "out", calibrate=tmp_path / "notes.txt")
