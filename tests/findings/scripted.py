"""Real OpenAI and Anthropic clients on a loopback server that gives the replies it is told to."""

import functools
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCRIPTS = []
_ids = itertools.count()


def says(text, finish=None, tokens=10):
    return {"text": text, "calls": [], "finish": finish, "tokens": tokens}


def calls(*names, arguments='{"to": "Ayr"}'):
    return {**says(""), "calls": [(name, arguments) for name in names]}


def refuses(message="invalid request", status=400):
    return {"status": status, "error": {"message": message, "type": "invalid_request_error"}}


def _chat(reply, uses, model):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": given}}
        for id, name, given in uses
    ]
    message = {"role": "assistant", "content": reply["text"], "tool_calls": listed or None}
    finish = reply["finish"] or ("tool_calls" if uses else "stop")
    tokens = {"prompt_tokens": reply["tokens"], "completion_tokens": 1, "total_tokens": 0}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"id": f"r{next(_ids)}", "model": model, "choices": [choice], "usage": tokens}


def _messages(reply, uses, model):
    blocks = [{"type": "tool_use", "id": i, "name": n, "input": json.loads(a)} for i, n, a in uses]
    return {
        "id": f"r{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks or [{"type": "text", "text": reply["text"]}],
        "stop_reason": reply["finish"] or ("tool_use" if uses else "end_turn"),
        "usage": {"input_tokens": reply["tokens"], "output_tokens": 1},
    }


def _responses(reply, uses, model):
    items = [{"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in uses]
    text = {"type": "output_text", "text": reply["text"], "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [text]}
    output = items or [message]
    return {"id": f"r{next(_ids)}", "model": model, "status": "completed", "output": output}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        script = SCRIPTS[int(self.path.split("/")[1])]
        reply = script.pop(0) if len(script) > 1 else script[0]
        if "error" not in reply:
            spell = {"completions": _chat, "messages": _messages, "responses": _responses}
            uses = [(f"call_{next(_ids)}", *call) for call in reply["calls"]]
            reply = spell[self.path.rpartition("/")[2]](reply, uses, request["model"])
        body = json.dumps(reply).encode()
        self.send_response(reply["status"] if "error" in reply else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@functools.cache
def _port():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def _settings(replies):
    """The last reply is given for ever."""
    SCRIPTS.append(list(replies))
    url = f"http://127.0.0.1:{_port()}/{len(SCRIPTS) - 1}"
    return {"base_url": url, "api_key": "none", "max_retries": 0}


def chat_model(*replies, **options):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="gpt-4o-mini", **_settings(replies), **options)


def raw_openai(*replies):
    import openai

    create = openai.OpenAI(**_settings(replies)).chat.completions.create

    def ask(messages, **options):
        reply = create(model="gpt-4o-mini", messages=messages, **options)
        return reply.choices[0].message.model_dump(exclude_none=True)

    return ask


def raw_responses(*replies):
    import openai

    create = openai.OpenAI(**_settings(replies)).responses.create

    def ask(items, **options):
        reply = create(model="gpt-4o-mini", input=items, **options)
        return [item.model_dump(exclude_none=True) for item in reply.output]

    return ask


def raw_anthropic(*replies):
    import anthropic

    create = anthropic.Anthropic(**_settings(replies)).messages.create

    def ask(messages, **options):
        reply = create(model="claude-haiku-4-5", max_tokens=50, messages=messages, **options)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        return {"role": "assistant", "content": blocks}

    return ask
