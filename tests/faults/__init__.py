import os

# Faults start processes while the exporters are sending, and gRPC's fork handlers can hang on that.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
