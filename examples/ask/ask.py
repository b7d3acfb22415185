"""Answers a question about a folder of text files, through one server.

faultbook-llm serve HuggingFaceTB/SmolLM2-135M-Instruct \\
    sentence-transformers/all-MiniLM-L6-v2 cross-encoder/ms-marco-MiniLM-L6-v2
python ask.py FOLDER "QUESTION"
"""

import os
import sys
import textwrap
from pathlib import Path

import numpy as np
from openai import OpenAI

url = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")
client = OpenAI(base_url=url, api_key=os.environ.get("FAULTBOOK_API_KEY", "none"))
writer, embedder, reranker = (model.id for model in client.models.list())


def embed(texts):
    """One vector of length 1 for each text."""
    answer = client.embeddings.create(model=embedder, input=texts, extra_body={"truncate": True})
    vectors = np.array([item.embedding for item in answer.data])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


if len(sys.argv) != 3:
    sys.exit(__doc__)
folder, question = Path(sys.argv[1]), sys.argv[2]
passages = [
    (path, piece)
    for path in sorted([*folder.rglob("*.txt"), *folder.rglob("*.md")])
    for paragraph in path.read_text("utf-8-sig", errors="replace").split("\n\n")
    for piece in textwrap.wrap(paragraph, 800)
]
if not passages:
    sys.exit(f"{folder} has no text in .txt or .md files")

# Vectors find the likely passages cheaply, and the cross-encoder then reads each with the question.
texts = [text for _, text in passages]
vectors = np.concatenate([embed(texts[at : at + 512]) for at in range(0, len(texts), 512)])
likely = [passages[index] for index in np.argsort(-vectors @ embed([question])[0])[:20]]
request = {"model": reranker, "query": question, "documents": [text for _, text in likely]}
ranked = client.post("/rerank", body=request | {"top_n": 2, "truncate": True}, cast_to=object)
best = [likely[result["index"]] for result in ranked["results"]]

notes = "\n\n".join(text for _, text in best)
prompt = f"{notes}\n\nAnswer in one sentence, from the text above: {question}"
messages = [{"role": "user", "content": prompt}]
reply = client.chat.completions.create(
    model=writer, messages=messages, temperature=0, max_tokens=200
)
print(reply.choices[0].message.content)
print("Sources:", ", ".join(dict.fromkeys(str(path.relative_to(folder)) for path, _ in best)))
