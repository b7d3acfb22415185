"""The real server on the simulated GPU, while its worker fails."""

from contextlib import ExitStack

import pytest

import faultbook_errors as errors
from support.agents import as_agent
from support.checkpoints import LLAMA
from support.protocols import ROUTES, asking, text_in
from support.server import error_class, events, eventually, serving

pytest.importorskip("cuda.bindings")
pytestmark = pytest.mark.slow

LENGTH = 48
REQUEST = {"max_tokens": LENGTH, "temperature": 0, "ignore_eos": True, "logprobs": 5}
# The margin that the real models' tests excuse on CUDA. A resumed sequence goes through the prefill
# kernels, which round differently. On the CPU, the supervisor's tests demand equality.
NEAR_TIE = 0.3


def eight_streams(server, midway=lambda: None):
    with ExitStack() as stack:
        # Stopped, so that all eight are open before any has a token.
        server.worker.suspend()
        opened = [
            stack.enter_context(server.stream(prompt=[5, 9 + i], **REQUEST)) for i in range(8)
        ]
        server.worker.resume()
        streams = list(map(events, opened))
        firsts = [next(stream) for stream in streams]
        midway()
        return [[e["choices"][0] for e in (a, *b)] for a, b in zip(firsts, streams, strict=True)]


@pytest.fixture(scope="module")
def undisturbed():
    with serving(LLAMA, device="cuda", simulate=[]) as server:
        return eight_streams(server)


def check_equal(streams, undisturbed):
    for got, wanted in zip(streams, undisturbed, strict=True):
        assert [choice["finish_reason"] for choice in got] == [None] * (LENGTH - 1) + ["length"]
        for ours, theirs in zip(got, wanted, strict=True):
            if ours["token_ids"] != theirs["token_ids"]:
                top = theirs["logprobs"]["top_logprobs"][0]
                assert max(top.values()) - top[ours["logprobs"]["tokens"][0]] < NEAR_TIE
                print(f"a near tie at token {got.index(ours)}")
                break


@pytest.mark.parametrize(
    ("failure", "error", "restarts"),
    [
        ("cuGraphLaunch:700:10", errors.DevicePoison, 1),
        ("cuLaunchKernelEx:700:30", errors.DevicePoison, 1),
        ("cuGraphLaunch:701:10", errors.ExecutionFailed, 0),
    ],
)
def test_eight_streams_survive_a_driver_failure(undisturbed, failure, error, restarts):
    with serving(LLAMA, device="cuda", simulate=["--fail", failure]) as server:
        check_equal(eight_streams(server), undisturbed)
        assert server.metric("errors_total", code=error.code) == server.metric("errors_total") == 1
        assert server.metric("worker_restarts_total") == restarts
        eventually(server.is_idle)


def test_faults_while_loading_in_a_batch_and_in_a_trial_fail_nobody(undisturbed):
    failures = "cuStreamSynchronize:700:1", "cuGraphLaunch:700:10", "cuGraphLaunch:700:13"
    with serving(LLAMA, device="cuda", simulate=[f"--fail={f}" for f in failures]) as server:
        check_equal(eight_streams(server), undisturbed)
        assert server.metric("errors_total", code=errors.DevicePoison.code) == 3


def test_eight_streams_survive_a_kill(undisturbed):
    def kill():
        server.worker.kill()
        eventually(lambda: server.http.get("/health").status_code == 503)
        assert server.metric("sequences_waiting") == 8

    with serving(LLAMA, device="cuda", simulate=[]) as server:
        check_equal(eight_streams(server, kill), undisturbed)
        assert server.http.get("/health").status_code == 200
        assert server.metric("errors_total", code=errors.WorkerDied.code) == 1


def test_a_request_that_poisons_two_workers_fails_and_the_server_goes_on():
    failures = ["--fail", "cuGraphLaunch:700:1", "--fail", "cuGraphLaunch:700:2"]
    with serving(LLAMA, device="cuda", simulate=failures) as server:
        response = server.complete(prompt=[5, 6], **REQUEST)
        assert (response.status_code, error_class(response)) == (500, errors.RequestAbandoned)
        assert response.headers["x-should-retry"] == "false"
        assert server.complete(prompt=[5, 6], max_tokens=1).status_code == 200
        assert server.metric("worker_restarts_total") == 2


def test_each_protocols_stream_survives_a_poisoned_gpu(checkpoint):
    # A constraint leaves no near tie to go either way.
    text = "abcdefghijklmnopqrstuvwxyz" * 2
    form = {"type": "json_schema", "schema": {"const": text}}
    held = {
        "/v1/responses": {"text": {"format": form | {"name": "letters"}}},
        "/v1/messages": {"output_config": {"format": form}},
    }
    failure = ["--fail", "cuGraphLaunch:700:10"]
    folder = as_agent(checkpoint())
    with serving(folder, device="cuda", simulate=failure) as server, ExitStack() as stack:
        server.worker.suspend()
        opened = []
        for route in ROUTES:
            body = asking(route, "a", 99, stream=True) | held.get(route, {"regex": f'"{text}"'})
            opened.append(stack.enter_context(server.http.stream("POST", route, json=body)))
        server.worker.resume()
        assert ["".join(map(text_in, events(each))) for each in opened] == [f'"{text}"'] * 4
        assert server.metric("worker_restarts_total") == 1


def test_each_protocol_ends_a_failed_stream_with_its_own_error(checkpoint):
    failure = ["--fail", "cuGraphLaunch:700:1+"]
    with serving(as_agent(checkpoint()), device="cuda", simulate=failure) as server:
        for route, kind in zip(ROUTES, [None, None, "error", "error"], strict=True):
            body = asking(route, "a", 30, stream=True, temperature=0)
            with server.http.stream("POST", route, json=body) as response:
                *before, last = events(response)
            assert (last.get("type"), last["error"]["name"]) == (kind, "RequestAbandoned")
            assert last.get("sequence_number", len(before)) == len(before)
