"""The model server, which implements KServe's V1, V2 and gRPC protocols."""
