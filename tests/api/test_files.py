"""A loaded model never goes back to its files, or a session to the user's."""

import shutil

from PIL import Image

from faultbook_llm import Sampling, load
from support.agents import ASKING, ENDS_SOON, TEMPLATE, TOOLS, as_agent
from support.checkpoints import byte_tokenizer, greedy


def test_the_folder_may_go_once_the_model_is_loaded(cpu, checkpoint, monkeypatch):
    folder = as_agent(checkpoint())
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text(f"Tools!{TEMPLATE}")
    monkeypatch.chdir(folder.folder.parent)
    with load(folder.folder.name, cpu) as model:
        shutil.rmtree(folder)
        assert model.generate("Well?", Sampling(regex="yes|no")).text in ("yes", "no")
        assert model.decode(model.encode_chat(ASKING, tools=TOOLS)).startswith("Tools!")
        policy = Sampling(logit_bias=ENDS_SOON)
        assert model.chat(ASKING, policy, tools=TOOLS, tool_choice="clock").tool_calls


def test_a_tokenizer_that_is_replaced_after_loading_changes_no_answer(cpu, checkpoint):
    folder, other = checkpoint().with_tokenizer(), byte_tokenizer()
    vocab = other["model"]["vocab"]
    vocab["y"], vocab["x"] = vocab["x"], vocab["y"]
    with load(folder, cpu) as model:
        folder.write("tokenizer.json", other)
        assert model.generate("Well?", Sampling(regex="yes")).text == "yes"


def test_a_session_keeps_its_pictures(cpu, checkpoint, tmp_path):
    folder, path = checkpoint("idefics3").with_eyes(), tmp_path / "picture.png"
    (picture := Image.new("RGB", (8, 8), "red")).save(path)
    with load(folder, cpu) as model:
        parts = [{"type": "image", "image": source} for source in (path, picture)]
        wanted = model.chat([{"role": "user", "content": parts}], greedy(4, logprobs=0))
    with load(folder, cpu) as model:
        shutil.rmtree(folder)
        session = model.session()
        session.send(parts, greedy(1))
        picture.paste("blue", (0, 0, 8, 8))
        picture.save(path)
        parts.clear()
        assert model.chat(session.messages[:1], greedy(4, logprobs=0)) == wanted
