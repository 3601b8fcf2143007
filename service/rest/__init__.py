"""REST. Inference is plain ASGI, ahead of FastAPI, which has the management routes and the docs."""
