# The operator's file of every node in compose.yaml. Addresses and secrets come from variables there.
# Write no secret here, since the sandbox reads it too: use `{ env: NAME }`.
# It is read at the start: after a change, run `docker compose restart api worker scheduler sandbox`.

worker:
  grace: 25s # Keep stop_grace_period in compose.yaml 10 s above this.

# The dashboard shows the cost only of models that have a price, here for a million tokens:
#
# models:
#   local/qwen3: { price: { input: 0.2, output: 0.6 } }
#
# A server on the host must listen on an address that containers reach, which 127.0.0.1 is not on Linux:
#
# providers:
#   local: { kind: openai, base_url: "http://host.docker.internal:8080/v1" }
# mcp:
#   bank: { url: "http://host.docker.internal:9000/mcp" }
