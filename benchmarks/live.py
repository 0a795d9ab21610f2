"""Times ``search`` against one request after another, on a server that takes 20 ms."""

import asyncio
import http.client
import json
import subprocess
import sys

from harness import benchmark, race

DELAY, K = 0.02, 100


async def serve():
    """Answers each request on a kept connection with K hits, the first of which is the query."""
    rest = json.dumps([{"id": n, "score": 1 / n} for n in range(1, K)])[1:]

    async def answer(reader, writer):
        while await reader.readline():
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            query = json.loads(await reader.readexactly(length))["q"]
            await asyncio.sleep(DELAY)
            body = f'{{"results": [{{"id": {query}, "score": 2}}, {rest}}}'
            writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@benchmark
def search(scale):
    import rankgauge as rg

    queries = [str(K + n) for n in range(int(1000 * scale))]
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE) as server:
        port = int(server.stdout.readline())
        engine = {
            "url": f"http://127.0.0.1:{port}",
            "request": {"q": "{{query}}", "size": "{{k}}"},
            "hits": "results",
            "item": "id",
            "score": "score",
        }

        def ours():
            return rg.search(engine, queries, K).table["item"].cast(int).to_numpy()

        def one_by_one():
            connection, items = http.client.HTTPConnection("127.0.0.1", port), []
            for query in queries:
                connection.request("POST", "/", json.dumps({"q": query, "size": K}).encode())
                items += [hit["id"] for hit in json.load(connection.getresponse())["results"]]
            connection.close()
            return items

        try:
            work = f"`search`, {len(queries):,} queries x {K}, a server that takes 20 ms"
            yield race(work, "one request after another", ours, one_by_one, 6, repeats=1)
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(serve())
