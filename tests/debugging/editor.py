"""Plays an editor with debugpy's client, and holds every message to the protocol's schema."""

import json
import pathlib
import queue
import re
import socket
import subprocess
import types

import debugpy
import jsonschema
from debug_kit import DRYPOD, PATIENCE, SCRIPTS
from debugpy.common import messaging

[_SCHEMA] = pathlib.Path(debugpy.__file__).parent.rglob("debugProtocol.json")
_DEFINITIONS = json.loads(_SCHEMA.read_text("utf-8"))["definitions"]


def _checked(message, name):
    """Returns it with attributes for its keys, if it is a valid message of that name."""
    text = json.dumps(message.json)
    schema = {"$ref": f"#/definitions/{name[0].upper()}{name[1:]}", "definitions": _DEFINITIONS}
    jsonschema.Draft4Validator(schema).validate(json.loads(text))
    return json.loads(text, object_hook=lambda members: types.SimpleNamespace(**members))


class Editor:
    """`editor.stackTrace(threadId=1)` sends that request, and returns the body of its response.

    `address` is "stdio" or a port. `before_attaching` is called with the port that is then served.
    """

    def __init__(self, address, *arguments, before_attaching=lambda port: None):
        self.process = subprocess.Popen(
            [DRYPOD, "debug", "--dap", *map(str, [address, *arguments])],
            cwd=SCRIPTS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if address == "stdio" else subprocess.STDOUT,
            bufsize=0,
        )
        if address == "stdio":
            stream = messaging.JsonIOStream.from_process(self.process)
        else:
            port = int(re.search(rb"127.0.0.1:(\d+)", self.process.stdout.readline())[1])
            before_attaching(port)
            stream = messaging.JsonIOStream.from_socket(
                socket.create_connection(("127.0.0.1", port))
            )
        self.printed = ""
        self._events = queue.SimpleQueue()
        handlers = messaging.MessageHandlers(event=self._events.put)
        self._channel = messaging.JsonMessageChannel(stream, handlers)
        self._channel.start()
        self.capabilities = self.initialize(adapterID="drypod")
        self.await_event("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdin.close()
            self.process.stdout.close()

    def __getattr__(self, command):
        def request(**arguments):
            response = self._exchange(command, arguments)
            assert response.success, response.body
            return _checked(response, f"{command}Response").body

        return request

    def refusal(self, command, **arguments):
        response = self._exchange(command, arguments)
        assert not response.success
        return _checked(response, "ErrorResponse").message

    def await_event(self, name):
        """Returns the body of the next event other than output, which must have that name."""
        while (event := self._next_event()).event == "output":
            pass
        assert event.event == name, (event, self.printed)
        return event.body

    def await_output(self, words):
        while words not in self.printed:
            assert self._next_event().event == "output"

    def _next_event(self):
        message = self._events.get(timeout=PATIENCE)
        event = _checked(message, f"{message.event}Event")
        if event.event == "output":
            self.printed += event.body.output
        return event

    def _exchange(self, command, arguments):
        responses = queue.SimpleQueue()
        self._channel.send_request(command, arguments).on_response(responses.put)
        return responses.get(timeout=PATIENCE)
