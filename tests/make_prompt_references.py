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

from support.prompts import FOLDERS, TEMPLATES, cases, write_folder


def answers(name, rounds):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), FOLDERS[name])
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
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
    about = {"transformers": transformers.__version__, "rounds": int(rounds)}
    Path(file).write_text(json.dumps(about | recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
