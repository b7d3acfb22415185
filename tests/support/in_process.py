"""The server's application in this process, where a test can catch what it reports to a client."""

import asyncio
from unittest import mock

import httpx

from faultbook_llm.serve import failures
from faultbook_llm.serve.app import create_app
from faultbook_llm.serve.service import Service
from faultbook_llm.serve.settings import Settings


class InProcessServer:
    def __init__(self, model, **settings):
        self._app = create_app(Service(model, Settings("tiny", **settings)))

    def post(self, path, body, at_once=1, headers=None):
        """Send a request, `at_once` times. Raises the first error that the server answers with."""

        async def send():
            transport = httpx.ASGITransport(self._app)
            async with httpx.AsyncClient(transport=transport, base_url="http://server") as client:
                posts = (client.post(path, json=body, headers=headers) for _ in range(at_once))
                return await asyncio.gather(*posts)

        with mock.patch.object(failures, "describe", wraps=failures.describe) as described:
            responses = asyncio.run(send())
        if refused := [response for response in responses if response.is_error]:
            error = described.call_args_list[0].args[0]
            assert refused[0].json()["error"]["code"] == error.code
            raise error
