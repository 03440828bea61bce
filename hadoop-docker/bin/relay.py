"""An HTTP CONNECT proxy to the workers' DataNodes, and to nothing else.

WebHDFS redirects every read and write to a DataNode by its container's name, which the host cannot reach.
"""

import re
import select
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 9863
DATANODE = re.compile(r"([0-9a-f]{12}):(9864)")


class Relay(BaseHTTPRequestHandler):
    rbufsize = 0  # what follows the request belongs to the DataNode

    def do_CONNECT(self) -> None:
        if not (target := DATANODE.fullmatch(self.path)):
            self.send_error(403, "not a DataNode")
            return
        try:
            datanode = socket.create_connection((target[1], int(target[2])), timeout=3)
        except OSError:
            self.send_error(502, "the DataNode does not answer")
            return
        datanode.settimeout(None)
        other = {self.connection: datanode, datanode: self.connection}
        with datanode, suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            while True:
                for source in select.select(list(other), [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    other[source].sendall(data)

    def log_request(self, *_: object) -> None:
        """Only failures are worth a line."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server((socket.gethostname(), PORT), Relay).serve_forever()
