"""The program that runs llguidance, apart from the engine.

A grammar can overflow llguidance's stack or fill the memory, and nothing stops it from within. So
this program builds the vocabulary's table once, and then forks a process with hard limits for each
sequence. It imports little, so that it starts quickly.
"""

import json
import os
import pickle
import resource
import signal
import socket
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

# The processor time for compiling a grammar, and for each later mask.
MAX_SECONDS = 5
MAX_MEBIBYTES = 128


def _table(
    text: str, changes: dict[str, Any], tokens: dict[str, int], size: int, ends: list[int]
) -> "LLTokenizer":
    from llguidance import LLTokenizer

    description = json.loads(text) | changes
    if tokens:
        description["model"]["vocab"] |= tokens
    return LLTokenizer(json.dumps(description), size, ends or None)


def _masks(matcher: "LLMatcher", draft: list[int]) -> list[bytes]:
    """One for the next token, and one after each token of the draft that the grammar allows."""
    masks = [matcher.compute_bitmask()]
    if draft and not matcher.is_error():
        ahead = matcher.deep_copy()
        for token in draft[: matcher.validate_tokens(draft)]:
            ahead.consume_token(token)
            mask = ahead.compute_bitmask()
            if ahead.is_error():
                break
            masks.append(mask)
    return masks


def _set_limits() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Rust reports a crash on standard error, which is the user's.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # Other systems do not enforce a limit on memory.
    if sys.platform == "linux":
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limit, (soft, hard) = used + (MAX_MEBIBYTES << 20), resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))


def _serve(connection: Connection, table: "LLTokenizer") -> NoReturn:
    """Answer each query with its masks, llguidance's complaint if it has one, and the time.

    A query has the tokens that came since the last one, and a draft. If it has the grammar too, it
    starts a new sequence. A process is only ever given one grammar.
    """
    from llguidance import LLMatcher, LLParserLimits

    _set_limits()
    connection.send(None)
    compiled = None
    while True:
        (grammar, tokens, draft), began = connection.recv(), time.process_time()
        # Nothing handles the timer's signal, so it ends the process even inside llguidance.
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        if grammar is not None:
            if compiled is None:
                limits = LLParserLimits(verbose_errors=False)
                compiled = LLMatcher(table, grammar, log_level=0, limits=limits)
            matcher = compiled.deep_copy()
        for token in tokens:
            matcher.consume_token(token)
            # A sequence that is resumed brings all its tokens at once.
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        masks = _masks(matcher, draft)
        connection.send((masks, matcher.get_error(), time.process_time() - began))


def main() -> None:
    """Fork for each connection that arrives. Its first message is None, or why it cannot serve."""
    # The threads of the tokenizer's pool would not survive a fork.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control = socket.socket(fileno=int(sys.argv[1]))
    table: LLTokenizer | ValueError
    try:
        table = _table(*pickle.load(sys.stdin.buffer))
    except ValueError as error:
        table = error
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if not os.fork():
                try:
                    control.close()
                    if isinstance(table, ValueError):
                        connection.send(table)
                    else:
                        _serve(connection, table)
                finally:
                    # The engine learns of any end from the closed connection.
                    os._exit(0)


if __name__ == "__main__":
    main()
