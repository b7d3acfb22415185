"""Records what transformers makes of the folders and conversations in support/prompts.py.

Usage: python tests/make_prompt_references.py [ROUNDS [FILE]]

It needs transformers, but not PyTorch. The answers are recorded because transformers requires an
older `tokenizers` than the one that users of the runtime get. For a longer comparison, write more
rounds to another file, and give its path to the tests in PROMPT_REFERENCES.
"""

import json
import sys
import tempfile
from pathlib import Path

import transformers

from support.prompts import (
    CLASSES,
    FOLDERS,
    MODEL_TYPES,
    TELLING,
    TEMPLATES,
    cases,
    class_cases,
    write_folder,
)


def tokenizer_of(files):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), files)
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def by_class(model_type):
    """Without the cases in which it forces a class onto another kind of vocabulary."""
    found = {}
    for name, files in class_cases(model_type):
        tokenizer = tokenizer_of(files)
        chosen = type(tokenizer).__name__
        wants = CLASSES.get(chosen, CLASSES.get(f"{chosen}Fast"))
        if wants in (None, files["tokenizer"]["decoder"]["type"] == "ByteLevel"):
            ids = tokenizer.encode(TELLING)
            found[name] = [ids, tokenizer.decode(ids, skip_special_tokens=True)]
    return found


def answers(name, rounds):
    tokenizer = tokenizer_of(FOLDERS[name])
    chats, texts, ids = cases(name, rounds)
    options = {"add_generation_prompt": True, "return_dict": False}
    prompts = {
        key: [
            tokenizer.apply_chat_template(c, chat_template=template, **options) for c in chats[key]
        ]
        for key, template in TEMPLATES.items()
    }
    encoded = [tokenizer.encode(text) for text in texts]
    decoded = [tokenizer.decode(tokens, skip_special_tokens=True) for tokens in encoded + ids]
    return {"prompts": prompts, "encoded": encoded, "decoded": decoded}


def main(rounds="3", file=Path(__file__).parent / "references/prompts.json"):
    recorded = {name: answers(name, int(rounds)) for name in FOLDERS}
    recorded["classes"] = {model_type: by_class(model_type) for model_type in MODEL_TYPES}
    about = {"transformers": transformers.__version__, "rounds": int(rounds)}
    Path(file).write_text(json.dumps(about | recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
