# yaml-language-server: $schema=schemas/agent.json
name: $NAME
description: Answers questions, and leaves the arithmetic to a tool.
model: default # Or provider/model.
instructions: |
  You are a helpful assistant. Use the calculator for arithmetic.
  If a request is unclear, ask.
tools:
  - calculate
  - ask_user
