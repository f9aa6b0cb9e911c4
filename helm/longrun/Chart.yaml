apiVersion: v2
name: longrun
description: A cluster that runs LLM agents to the end, whatever dies on the way
type: application
version: 0.1.0
appVersion: "0.1.0"
# For the `sleep` action of preStop.
kubeVersion: ">=1.30.0-0"
keywords: [llm, agents, durable-execution]
annotations:
  licenses: Apache-2.0
