"""Takes token ids and gives token ids: scheduling, state, sampling, constraints and drafts."""
