"""KServe's Python server, with raw tensors both ways and its logging off."""

from typing import Any

import grpc.aio
import kserve
import uvicorn
from graph import Graph


class Model(kserve.Model):
    """The encoder as a KServe model."""

    def __init__(self) -> None:
        super().__init__("M")
        self.graph = Graph()
        self.ready = True

    async def predict(self, payload: kserve.InferRequest, headers: Any = None) -> kserve.InferResponse:
        """Encode the request's tensor."""
        codes = self.graph.run(payload.inputs[0].as_numpy())["codes"]
        output = kserve.InferOutput("codes", list(codes.shape), "FP32")
        output.set_data_from_numpy(codes, binary_data=True)
        return kserve.InferResponse(payload.id, self.name, [output])


def stay_on_loopback() -> None:
    """Patch KServe, which has no setting for its address and would listen on every interface."""
    configure, listen = uvicorn.Config.__init__, grpc.aio._server.Server.add_insecure_port
    uvicorn.Config.__init__ = lambda self, *given, **named: configure(
        self, *given, **named | {"host": "127.0.0.1"}
    )
    grpc.aio._server.Server.add_insecure_port = lambda self, at: listen(self, at.replace("[::]", "127.0.0.1"))


if __name__ == "__main__":
    stay_on_loopback()
    kserve.ModelServer(enable_latency_logging=False).start([Model()])
