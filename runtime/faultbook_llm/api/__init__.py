"""What users call: `load`, a model, its sessions and its streams.

`loading` makes a `Model`. Its `Frontend` turns a prompt, or with `chat` a conversation, into token
ids, and submits them to the engine. A `Stream` takes the tokens that come back, and its
`Transcript` turns them into text, reasoning and tool calls.
"""
