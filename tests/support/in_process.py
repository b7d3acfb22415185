"""The server's application in this process, where a test can catch what it reports to a client."""

import asyncio
import json
from unittest import mock

import httpx

from faultbook_llm.serve import failures, listening
from faultbook_llm.serve.app import create_app
from faultbook_llm.serve.service import Service
from faultbook_llm.serve.settings import Settings


class InProcessServer:
    def __init__(self, model, **settings):
        self.service = Service({"tiny": model}, Settings(**settings))
        self._app = create_app(self.service)

    def post(self, path, body, at_once=1, headers=None):
        """Send a request, `at_once` times. Raises the first error that the server answers with.

        The body is JSON, or a function that makes an asynchronous iterator of bytes.
        """

        def content():
            return body() if callable(body) else json.dumps(body)

        async def send():
            transport = httpx.ASGITransport(self._app)
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:
                posts = (
                    client.post(path, content=content(), headers=headers) for _ in range(at_once)
                )
                return await asyncio.gather(*posts)

        with mock.patch.object(failures, "describe", wraps=failures.describe) as described:
            responses = asyncio.run(send())
        if refused := [response for response in responses if response.is_error]:
            error = described.call_args_list[0].args[0]
            assert error.code in [response.json()["error"]["code"] for response in refused]
            raise error

    def send(self, data):
        """Send bytes to the server on a loopback port. Raises the error that it answers with."""

        async def exchange():
            server = listening.Server(self.service)
            with listening.bind("127.0.0.1", 0) as listener:
                listening.listen(listener)
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                serving = asyncio.create_task(server.serve([listener]))
                writer.write(data)
                answer = await reader.read()
                writer.close()
                server.should_exit = True
                await serving
                return answer

        with mock.patch.object(failures, "describe", wraps=failures.describe) as described:
            answer = asyncio.run(exchange())
        error = described.call_args_list[0].args[0]
        assert error.code.encode() in answer
        raise error
