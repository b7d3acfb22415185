"""The plain types that the text layer and the engine share: prompts, settings and grammars."""
