"""`faultbook-llm inspect`."""

from __future__ import annotations

import json
from collections import Counter
from typing import TYPE_CHECKING, Any

import typer

import faultbook_llm
from faultbook_errors import NOTE_ALSO, FaultbookError, UnsupportedVisionContract, exit_code

from . import options, terminal
from .sizes import format_size, parse_size

if TYPE_CHECKING:
    from ..models.plan import Plan


def inspect(
    model: options.ModelName,
    device: options.DeviceSpec = "auto",
    max_context: options.MaxContext = None,
    kv_memory: options.KvMemory = None,
    max_sequences: options.MaxSequences = None,
    as_json: options.Json = False,
) -> None:
    """Show how a model would run, or why it cannot.

    It gives the architecture, formats, memory and kernels. No weight is loaded or downloaded.
    """
    with faultbook_llm.open_device(device) as opened:
        from ..checkpoint.location import locate
        from ..models.memory import Budget
        from ..models.plan import plan_from_config, plan_from_files
        from ..models.problems import Problems
        from ..text.processor import Processor

        budget, location = Budget(max_context, parse_size(kv_memory), max_sequences), locate(model)
        planner = plan_from_files if location.has_weights else plan_from_config
        problems = Problems()
        with problems.collect():
            report = _report(planner(location, opened, budget, problems), opened.name)
        with problems.collect():
            # Only the tokenizer is asked about, so the tower is left out.
            processor = Processor(location.container, UnsupportedVisionContract.NoTower(), 0)
    if problems:
        _refuse(list(problems), as_json)
    report["tokenizer"] = processor.tokenizer is not None
    print(json.dumps(report) if as_json else _format(report))


def _refuse(problems: list[FaultbookError], as_json: bool) -> None:
    # The first error sums up the others in its notes, which would only repeat them here.
    first = problems[0]
    notes = getattr(first, "__notes__", [])
    also = NOTE_ALSO.format(problem="")
    first.__notes__ = [note for note in notes if not note.startswith(also)]
    for problem in problems:
        terminal.show_error(problem)
    if as_json:
        print(json.dumps({"problems": [problem.to_dict() for problem in problems]}))
    raise typer.Exit(exit_code(first))


def _report(plan: Plan, device: str) -> dict[str, Any]:
    from ..models.blocks.experts import Experts
    from ..models.blocks.mlp import Mlp

    spec, room = plan.spec, plan.footprint
    # In Nemotron-H, these are layers by themselves.
    mixers = (x[0].block for x in spec.layers if not isinstance(x[0].block, Experts | Mlp))
    formats: Counter[str] = Counter()
    for _, projection in plan.contents.projections() if plan.contents else ():
        formats[str(projection.layout)] += projection.nbytes
    return {
        "family": spec.family,
        "task": _task(plan),
        "parameters": plan.parameters,
        "layers": len(spec.layers),
        "hidden_size": spec.hidden,
        "vocab_size": spec.vocab,
        "attention": "; ".join(dict.fromkeys(map(str, mixers))),
        "experts": "; ".join(map(str, spec.blocks(Experts))) or None,
        "vision": _vision(plan),
        "device": device,
        "max_context": room.state.context,
        "formats": dict(formats.most_common()),
        "weight_bytes": room.weight_bytes,
        "work_bytes": room.work_bytes,
        "kv_bytes": room.state_bytes,
        "kv_tokens": room.state.tokens,
        "plan": [
            {
                **operation._asdict(),
                "kernels": list(dict.fromkeys(kernel.entry for kernel in plan.kernels[operation])),
                "times": times,
            }
            for operation, times in plan.times.items()
        ],
    }


def _task(plan: Plan) -> str:
    from ..models.encoder import Encoder

    if not isinstance(plan.spec, Encoder):
        return "generate"
    return "rerank" if plan.spec.recipe.scores else "embed"


def _vision(plan: Plan) -> str | None:
    if plan.contents is None or "vision_config" not in plan.contents.config:
        return None
    tower = plan.contents.vision
    if isinstance(tower, FaultbookError):
        return terminal.printable(f"text only: {tower}")
    return f"{len(tower.stack.layers)} layers; up to {tower.spec.tile_tokens} tokens for each tile"


def _format(report: dict[str, Any]) -> str:
    formats = ", ".join(f"{name} ({format_size(size)})" for name, size in report["formats"].items())
    estimate = "" if formats else "at least "
    cache = f"up to {format_size(report['kv_bytes'])}, for {report['kv_tokens']:,} tokens"
    facts = {
        "Family": f"{report['family']}, {report['parameters']:,} parameters",
        "Task": report["task"],
        "Shape": f"{report['layers']} layers of width {report['hidden_size']}, "
        f"{report['vocab_size']:,} tokens in the vocabulary",
        "Attention": report["attention"],
        "Experts": report["experts"],
        "Vision": report["vision"],
        "Text": None if report["tokenizer"] else "token ids only, as there is no tokenizer",
        "Formats": formats or "known once the weights are downloaded",
        "Context": f"{report['max_context']:,} tokens",
        "Memory": f"{estimate}{format_size(report['weight_bytes'])} of weights and "
        f"{format_size(report['work_bytes'])} of work space on {report['device']}",
        "K/V cache": report["kv_bytes"] and cache if report["kv_bytes"] else None,
    }
    lines = [f"{label:<10} {text}" for label, text in facts.items() if text]
    if report["plan"]:
        rows = [("Operation", "Times", "Storage", "Geometry", "Kernels")] + [
            (s["operation"], str(s["times"]), s["storage"], s["geometry"], ", ".join(s["kernels"]))
            for s in report["plan"]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return "\n".join(lines)
